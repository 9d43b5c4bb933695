package hint

import "unsafe"

// Pause lends the core to its other hardware thread for a moment.
func Pause()

//go:noescape
func willWrite(start unsafe.Pointer, bytes uintptr)
