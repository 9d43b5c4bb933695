//go:build !amd64

package site

import (
	"runtime"
	"unsafe"
)

// callers stores up to limit return addresses from pcs on, innermost first, and returns their number.
func callers(pcs *uintptr, limit int) int { return runtime.Callers(2, unsafe.Slice(pcs, limit)) }
