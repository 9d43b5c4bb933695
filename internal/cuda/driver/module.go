package driver

import (
	"unsafe"

	"github.com/slate/slate/internal/dynlib"
)

// Module is compiled code that has been loaded into a context.
type Module uintptr

// Function is a kernel in a Module.
type Function uintptr

// LoadModule loads a cubin, for as long as the process lasts.
func (c *Context) LoadModule(cubin []byte) (Module, error) {
	var m Module
	err := c.call(&cuModuleLoadData, uintptr(unsafe.Pointer(&m)), uintptr(unsafe.Pointer(unsafe.SliceData(cubin))))
	return m, err
}

// Function finds a kernel that was declared extern "C".
func (c *Context) Function(m Module, name string) (Function, error) {
	var f Function
	err := c.call(&cuModuleGetFunction, uintptr(unsafe.Pointer(&f)), uintptr(m), uintptr(unsafe.Pointer(dynlib.CString(name))))
	return f, err
}

// AllowShared lets f be launched with so many bytes of dynamic shared memory, up to the card's SharedMemory.
func (c *Context) AllowShared(f Function, bytes int) error {
	const maxDynamicShared = 8 // of CUfunction_attribute
	return c.call(&cuFuncSetAttribute, uintptr(f), maxDynamicShared, uintptr(bytes))
}

// Occupancy returns how many blocks of f fit on one multiprocessor.
func (c *Context) Occupancy(f Function, threads, shared int) (int, error) {
	var blocks int32
	err := c.call(&cuOccupancy, uintptr(unsafe.Pointer(&blocks)), uintptr(f), uintptr(threads), uintptr(shared))
	return int(blocks), err
}

// Shape is the size of a launch. A dimension that is left 0 counts as 1.
type Shape struct {
	Grid, Block [3]int
	Shared      int // bytes of dynamic shared memory
}

// Launch queues a kernel whose one parameter, which may be a struct, is at params. That must not change afterwards.
func (c *Context) Launch(f Function, s Shape, params unsafe.Pointer) error {
	return c.Submit(func() error {
		size, list := func(n int) uintptr { return uintptr(max(n, 1)) }, params
		return call(&cuLaunchKernel, uintptr(f),
			size(s.Grid[0]), size(s.Grid[1]), size(s.Grid[2]),
			size(s.Block[0]), size(s.Block[1]), size(s.Block[2]),
			uintptr(s.Shared), c.stream, uintptr(unsafe.Pointer(&list)), 0)
	})
}
