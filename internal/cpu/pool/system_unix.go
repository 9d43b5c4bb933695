//go:build linux || darwin

package pool

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const readWrite = unix.PROT_READ | unix.PROT_WRITE

// reserve returns a new range of address space, or 0.
func reserve(size int, huge bool) uintptr {
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(size), readWrite, mapFlags)
	if err != nil {
		return 0
	}
	adviseHuge(unsafe.Slice((*byte)(start), size), huge)
	return uintptr(start)
}

// commit has nothing to do: the kernel supplies a page when it is first touched.
func commit(uintptr, int) bool { return true }
