package pool

import (
	"math"
	"unsafe"

	"golang.org/x/sys/windows"
)

// reserve returns a new range of address space, or 0. Large pages need a privilege here, so none are asked for.
func reserve(size int, _ bool) uintptr {
	start, _ := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE, windows.PAGE_READWRITE)
	return start
}

func commit(start uintptr, size int) bool {
	_, err := windows.VirtualAlloc(start, uintptr(size), windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return err == nil
}

func decommit(start uintptr, size int) {
	_ = windows.VirtualFree(start, uintptr(size), windows.MEM_DECOMMIT) // if this fails, the pages stay usable
}

// memoryStatus is MEMORYSTATUSEX.
type memoryStatus struct {
	length, _     uint32
	totalPhysical uint64
	_             [6]uint64
}

func physicalMemory() int64 {
	status := memoryStatus{length: uint32(unsafe.Sizeof(memoryStatus{}))}
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	if ok, _, _ := query.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return math.MaxInt64 / 2
	}
	return int64(status.totalPhysical)
}
