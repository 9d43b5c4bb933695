package mpi

import (
	"unsafe"

	"github.com/slate/slate/internal/dynlib"
)

// keepSignals notes the handlers of all ordinary signals, and returns a function that puts them back.
//
// The network libraries that Open MPI loads install handlers of their own, to print a trace of
// a crash. Those would run on a goroutine's small stack, and take a nil pointer's panic from Go.
func keepSignals() (restore func(), err error) {
	libc, err := dynlib.Open(dynlib.Spec{Title: "the C library", Files: []string{"libc.so.6"}, Cure: "run on a system with glibc"})
	if err != nil {
		return nil, err
	}
	var sigaction dynlib.Func
	if err := libc.Bind(map[string]*dynlib.Func{"sigaction": &sigaction}); err != nil {
		return nil, err
	}
	const signals, words = 32, 32 // a struct sigaction has 152 bytes
	saved := make([][words]uint64, signals)
	for signal := 1; signal < signals; signal++ {
		sigaction.Call(uintptr(signal), 0, uintptr(unsafe.Pointer(&saved[signal])))
	}
	return func() {
		for signal := 1; signal < signals; signal++ {
			// It fails, harmlessly, for the two signals that can have no handler.
			sigaction.Call(uintptr(signal), uintptr(unsafe.Pointer(&saved[signal])), 0)
		}
	}, nil
}
