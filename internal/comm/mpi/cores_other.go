//go:build !linux

package mpi

import (
	"bytes"
	"runtime"
)

// allowedCores returns a 1 for each core.
func allowedCores() []byte { return bytes.Repeat([]byte{1}, runtime.NumCPU()) }
