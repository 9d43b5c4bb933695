//go:build linux

package jit

import "golang.org/x/sys/unix"

// install returns a copy of code that can be run, or nil. The memory is never writable and executable at once.
func install(code []byte) []byte {
	memory, err := unix.Mmap(-1, 0, len(code), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil
	}
	copy(memory, code)
	if unix.Mprotect(memory, unix.PROT_READ|unix.PROT_EXEC) != nil {
		uninstall(memory)
		return nil
	}
	return memory
}

func uninstall(memory []byte) { _ = unix.Munmap(memory) } // it fails only for a range that is not mapped

// call runs the code at entry, with the frame in DI.
//
//go:noescape
func call(entry *byte, f *Frame)
