package isa

func detect() []Set { return []Set{{Level: Portable}, {Level: NEON}} }

// measureCaches cannot ask: only the system may read the registers that tell.
func measureCaches(modest Caches) Caches { return modest }
