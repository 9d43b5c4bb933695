// Package library stands for Slate's own code between a user's call and site.Here.
package library

import "github.com/slate/slate/internal/site"

// Inlined is small enough to become part of its caller.
func Inlined() site.Site { return site.Here() }

// Deep calls through depth frames of the library.
func Deep(depth int) site.Site {
	if depth == 0 {
		return Inlined()
	}
	return Deep(depth - 1)
}

// Deferred notes the site in a deferred call, during a panic.
func Deferred() (s site.Site) {
	defer func() { s, _ = site.Here(), recover() }()
	panic("on purpose")
}

// Callback calls back into the user's code.
func Callback(f func()) { f() }

// Alone notes the site on a goroutine that has none of the user's code.
func Alone() site.Site {
	sites := make(chan site.Site)
	go func() { sites <- site.Here() }()
	return <-sites
}
