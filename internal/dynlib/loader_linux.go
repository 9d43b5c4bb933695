//go:build amd64 || arm64

package dynlib

import (
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

func supported() error { return nil }

func load(path string, global bool) (uintptr, error) {
	// The loader keeps its last error for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if global {
		return purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	}
	return purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
}

// unload may leave the library in place: the loader keeps one that has unique symbols.
func unload(handle uintptr) { _ = purego.Dlclose(handle) }

func lookup(handle uintptr, name string) (uintptr, error) { return purego.Dlsym(handle, name) }

func call(address uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(address, args...)
	return result
}

// linkMap is the start of struct link_map, from link.h.
type linkMap struct{ _, name uintptr }

// locate asks the loader which file it opened for name.
func locate(handle uintptr, name string) string {
	const requestLinkMap = 2 // RTLD_DI_LINKMAP
	dlinfo, err := purego.Dlsym(purego.RTLD_DEFAULT, "dlinfo")
	if err != nil {
		return name
	}
	var entry uintptr
	if status, _, _ := purego.SyscallN(dlinfo, handle, requestLinkMap, uintptr(unsafe.Pointer(&entry))); int32(status) != 0 {
		return name
	}
	return GoString((*linkMap)(Pointer(entry)).name)
}
