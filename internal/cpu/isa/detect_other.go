//go:build !amd64

package isa

func detect() []Set { return []Set{{Level: Portable}} }

func measureCaches(modest Caches) Caches { return modest }
