// Package nvrtc compiles CUDA C++ with NVIDIA's run-time compiler, which needs no GPU.
//
// The source cannot include headers: the toolkit's may not be installed.
package nvrtc

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/dynlib"
	"github.com/slate/slate/internal/files"
)

const cubins files.Cache = "cubin"

var getVersion, getErrorString, createProgram, destroyProgram, compileProgram, getLogSize, getLog, getCubinSize, getCubin dynlib.Func

// Info describes the installed compiler.
type Info struct {
	Path         string
	Major, Minor int
}

// Load opens the library, once.
func Load() (Info, error) { return load() }

var load = sync.OnceValues(func() (Info, error) {
	lib, err := dynlib.Open(dynlib.Spec{
		Title:      "NVRTC",
		Files:      driver.LibraryFiles("libnvrtc"),
		Companions: []string{"libnvrtc-builtins.so.*"},
		Cure:       driver.PipCure("nvidia-cuda-nvrtc"),
	})
	if err != nil {
		return Info{}, err
	}
	if err := lib.Bind(map[string]*dynlib.Func{
		"nvrtcVersion":           &getVersion,
		"nvrtcGetErrorString":    &getErrorString,
		"nvrtcCreateProgram":     &createProgram,
		"nvrtcDestroyProgram":    &destroyProgram,
		"nvrtcCompileProgram":    &compileProgram,
		"nvrtcGetProgramLogSize": &getLogSize,
		"nvrtcGetProgramLog":     &getLog,
		"nvrtcGetCUBINSize":      &getCubinSize,
		"nvrtcGetCUBIN":          &getCubin,
	}); err != nil {
		return Info{}, err
	}
	var major, minor int32
	err = call(&getVersion, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor)))
	return Info{Path: lib.Path, Major: int(major), Minor: int(minor)}, err
})

// Program is a source to compile.
type Program struct {
	Name    string // the file name that messages give
	Source  string
	Arch    string   // such as "sm_90"
	Options []string // beyond the architecture and C++17
}

// CompileError holds what the compiler said of a program that it refused.
type CompileError struct{ Name, Arch, Log string }

func (e *CompileError) Error() string {
	return fmt.Sprintf("NVRTC cannot compile %s for %s: %s", e.Name, e.Arch, e.Log)
}

// Compile returns the program's cubin, from the disk cache if it is there. Calls may run in parallel.
func Compile(p Program) ([]byte, error) {
	info, err := Load()
	if err != nil {
		return nil, err
	}
	key := fmt.Sprintf("%d.%d %q %q\n%s", info.Major, info.Minor, p.Arch, p.Options, p.Source)
	if cubin, ok := cubins.Get(key); ok {
		return cubin, nil
	}
	cubin, _, err := Build(p)
	if err == nil {
		cubins.Put(key, cubin)
	}
	return cubin, err
}

// Build compiles with no cache, and also returns the compiler's warnings and reports.
func Build(p Program) (cubin []byte, log string, err error) {
	if _, err := Load(); err != nil {
		return nil, "", err
	}
	var program uintptr
	if err := call(&createProgram, uintptr(unsafe.Pointer(&program)),
		uintptr(unsafe.Pointer(dynlib.CString(p.Source))), uintptr(unsafe.Pointer(dynlib.CString(p.Name))), 0, 0, 0); err != nil {
		return nil, "", err
	}
	defer func() { destroyProgram.Call(uintptr(unsafe.Pointer(&program))) }()

	options := []*byte{dynlib.CString("--gpu-architecture=" + p.Arch), dynlib.CString("--std=c++17")}
	for _, option := range p.Options {
		options = append(options, dynlib.CString(option))
	}
	refusal := call(&compileProgram, program, uintptr(len(options)), uintptr(unsafe.Pointer(&options[0])))
	runtime.KeepAlive(options)
	text, err := fetch(program, &getLogSize, &getLog)
	log = strings.TrimSpace(dynlib.BufferString(text))
	if refusal != nil {
		return nil, log, &CompileError{Name: p.Name, Arch: p.Arch, Log: strings.TrimSpace(refusal.Error() + "\n" + log)}
	}
	if err != nil {
		return nil, log, err
	}
	if cubin, err = fetch(program, &getCubinSize, &getCubin); err == nil && len(cubin) == 0 {
		err = &CompileError{Name: p.Name, Arch: p.Arch, Log: "only a real architecture, such as sm_90, has machine code"}
	}
	return cubin, log, err
}

func fetch(program uintptr, getSize, get *dynlib.Func) ([]byte, error) {
	var size int
	if err := call(getSize, program, uintptr(unsafe.Pointer(&size))); err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	return data, call(get, program, uintptr(unsafe.Pointer(&data[0])))
}

//go:uintptrescapes
func call(f *dynlib.Func, args ...uintptr) error {
	if status := int32(f.Call(args...)); status != 0 {
		return fmt.Errorf("%s failed: %s", f.Name, dynlib.GoString(getErrorString.Call(uintptr(status))))
	}
	return nil
}
