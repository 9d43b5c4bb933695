//go:build !linux || !(amd64 || arm64)

package dynlib

import (
	"fmt"
	"runtime"
)

func supported() error {
	return fmt.Errorf("it can be loaded only on Linux for amd64 or arm64, and this is %s/%s", runtime.GOOS, runtime.GOARCH)
}

func load(string, bool) (uintptr, error)      { return 0, supported() }
func unload(uintptr)                          {}
func lookup(uintptr, string) (uintptr, error) { return 0, supported() }
func locate(_ uintptr, name string) string    { return name }
func call(uintptr, []uintptr) uintptr         { panic(supported()) }
