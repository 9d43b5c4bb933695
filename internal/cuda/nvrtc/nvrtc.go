// Package nvrtc compiles CUDA C++ with NVIDIA's run-time compiler, which needs no GPU.
//
// The source cannot include headers: the toolkit's may not be installed.
package nvrtc

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/dynlib"
	"github.com/slate/slate/internal/files"
)

const cubins files.Cache = "cubin"

// The functions of nvrtc.h that are used.
var (
	getVersion, getErrorString, getArchCount, getArchs dynlib.Func
	createProgram, destroyProgram, compileProgram      dynlib.Func
	getLogSize, getLog, getCubinSize, getCubin         dynlib.Func
)

// Info describes the installed compiler.
type Info struct {
	Path         string
	Major, Minor int
	capabilities []int32 // of the cards that it compiles for
}

// Serves says why the compiler will not do for a card, if it will not.
func (i Info) Serves(card *driver.Card) error {
	if slices.Contains(i.capabilities, int32(card.Capability())) {
		return nil
	}
	return fmt.Errorf("%s is version %d.%d, which cannot compile for %s", i.Path, i.Major, i.Minor, card.Title())
}

// OldestArch returns the oldest architecture that both the compiler and Slate support.
func (i Info) OldestArch() string {
	return fmt.Sprint("sm_", max(slices.Min(i.capabilities), driver.OldestCard))
}

var library = driver.Library[Info]{
	Title: "NVRTC", Stem: "libnvrtc", Package: "nvidia-cuda-nvrtc", Companions: []string{"libnvrtc-builtins.so.*"}, Bind: bind,
}

// Load opens the library, once: a copy that suits the machine's cards, if it has any.
func Load() (Info, error) { return library.Load() }

// Require is Load for a program that will use the card.
func Require(card *driver.Card) error { return library.Require(card) }

func bind(lib *dynlib.Library) (Info, error) {
	if err := lib.Bind(map[string]*dynlib.Func{
		"nvrtcVersion":              &getVersion,
		"nvrtcGetErrorString":       &getErrorString,
		"nvrtcGetNumSupportedArchs": &getArchCount,
		"nvrtcGetSupportedArchs":    &getArchs,
		"nvrtcCreateProgram":        &createProgram,
		"nvrtcDestroyProgram":       &destroyProgram,
		"nvrtcCompileProgram":       &compileProgram,
		"nvrtcGetProgramLogSize":    &getLogSize,
		"nvrtcGetProgramLog":        &getLog,
		"nvrtcGetCUBINSize":         &getCubinSize,
		"nvrtcGetCUBIN":             &getCubin,
	}); err != nil {
		return Info{}, err
	}
	var major, minor, count int32
	if err := errors.Join(call(&getVersion, uintptr(unsafe.Pointer(&major)), uintptr(unsafe.Pointer(&minor))),
		call(&getArchCount, uintptr(unsafe.Pointer(&count)))); err != nil {
		return Info{}, err
	}
	info := Info{Path: lib.Path, Major: int(major), Minor: int(minor), capabilities: make([]int32, count)}
	return info, call(&getArchs, uintptr(unsafe.Pointer(unsafe.SliceData(info.capabilities))))
}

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
