package site

// callers stores up to limit return addresses from pcs on, innermost first, and returns their number.
//
//go:noescape
func callers(pcs *uintptr, limit int) int
