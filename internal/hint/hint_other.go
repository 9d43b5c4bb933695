//go:build !amd64

package hint

import "unsafe"

// Pause lends the core to its other hardware thread for a moment.
func Pause() {}

func willWrite(unsafe.Pointer, uintptr) {}
