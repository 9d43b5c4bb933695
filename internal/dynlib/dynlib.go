// Package dynlib finds shared libraries at run time and calls their functions, without cgo.
//
// It works on Linux. Elsewhere it builds, and Open returns an error that says so.
package dynlib

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"
)

// PathVariable names the environment variable that lists folders to search before the usual ones.
const PathVariable = "SLATE_CUDA_PATH"

// Spec says which library to open.
type Spec struct {
	Title string   // what people call it, such as "cuDNN 9"
	Files []string // the names that will do, the best first
	// Folders are searched first, for a library of which only one particular copy will do.
	Folders []string
	// Check, unless it is nil, says why a copy will not do. The copy is then closed, and the search goes on.
	Check func(*Library) error
	// Companions are patterns for libraries in the same folder that this one opens by name
	// alone. The loader would not look there, so they are opened beforehand.
	Companions []string
	Global     bool   // whether libraries that are loaded later, such as plug-ins, see its symbols
	Cure       string // how to get it, as a command to the reader
}

// Library is an open library. It is never closed.
type Library struct {
	Path   string // where it was found
	spec   Spec
	handle uintptr
}

// MissingError says that no usable copy of a library was found.
type MissingError struct {
	Spec  Spec
	Cause error // why a copy that was found would not do; nil if there was none
}

func (e *MissingError) Error() string {
	problem := "was not found"
	if e.Cause != nil {
		problem = fmt.Sprintf("cannot be used (%v)", e.Cause)
	}
	return fmt.Sprintf("%s (%s) %s: %s, or list its folder in %s",
		e.Spec.Title, strings.Join(e.Spec.Files, " or "), problem, e.Spec.Cure, PathVariable)
}

func (e *MissingError) Unwrap() error { return e.Cause }

// Open loads the library from the first place that has a copy that will do: the folders in spec and
// in PathVariable, the loader's own path, and then the places where CUDA's installers, conda and pip put libraries.
func Open(spec Spec) (*Library, error) {
	if err := supported(); err != nil {
		return nil, fmt.Errorf("%s is unavailable: %w", spec.Title, err)
	}
	missing := &MissingError{Spec: spec}
	for path := range spec.candidates {
		handle, err := load(path, spec.Global)
		if err != nil {
			if filepath.IsAbs(path) {
				missing.Cause = cmp.Or(missing.Cause, err)
			}
			continue
		}
		lib := &Library{Path: locate(handle, path), spec: spec, handle: handle}
		if spec.Check != nil {
			err = spec.Check(lib)
		}
		if err == nil {
			lib.loadCompanions()
			return lib, nil
		}
		if lacking, ok := errors.AsType[*MissingError](err); ok {
			err = lacking.Cause
		}
		missing.Cause = cmp.Or(missing.Cause, err)
		unload(handle)
	}
	return nil, missing
}

// Absent reports whether err says that there is no copy of a library at all, usable or not.
func Absent(err error) bool {
	missing, ok := errors.AsType[*MissingError](err)
	return ok && missing.Cause == nil || err != nil && supported() != nil
}

// candidates yields what to give the loader, in order: paths that exist, and bare names.
func (s Spec) candidates(yield func(string) bool) {
	in := func(folders []string, file string) bool {
		for _, folder := range folders {
			path, err := filepath.Abs(filepath.Join(folder, file))
			if err == nil && folder != "" && exists(path) && !yield(path) {
				return false
			}
		}
		return true
	}
	for _, file := range s.Files {
		if !in(slices.Concat(s.Folders, filepath.SplitList(os.Getenv(PathVariable))), file) {
			return
		}
	}
	for _, file := range s.Files {
		if !yield(file) || !in(usualFolders(), file) {
			return
		}
	}
}

func (l *Library) loadCompanions() {
	for _, pattern := range l.spec.Companions {
		for _, path := range matches(filepath.Dir(l.Path), pattern) {
			// The library itself reports a companion that it needs and cannot load.
			_ = l.LoadCompanion(path)
		}
	}
}

// LoadCompanion opens a library that l will ask for by name.
func (l *Library) LoadCompanion(path string) error {
	_, err := load(path, l.spec.Global)
	return err
}

// Symbol returns the address of a function or variable.
func (l *Library) Symbol(name string) (uintptr, error) {
	address, err := lookup(l.handle, name)
	if err != nil {
		return 0, &MissingError{Spec: l.spec, Cause: fmt.Errorf("%s is too old to have %s", l.Path, name)}
	}
	return address, nil
}

// Func is a C function whose parameters and result are integers or pointers.
type Func struct {
	Name    string
	address uintptr
}

// Bind sets each Func to the function that its key names.
func (l *Library) Bind(funcs map[string]*Func) error {
	for name, f := range funcs {
		address, err := l.Symbol(name)
		if err != nil {
			return err
		}
		*f = Func{Name: name, address: address}
	}
	return nil
}

// Call calls f. A Go pointer must be converted to uintptr in the argument list itself,
// which keeps what it points to alive and in place. A function that passes its own
// arguments on to Call needs the same directive as Call has.
//
//go:uintptrescapes
func (f *Func) Call(args ...uintptr) uintptr { return call(f.address, args) }

// Pointer returns an address outside the Go heap as a pointer.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// CString returns a copy of s that ends in a zero byte.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the C string at address, which may be 0.
func GoString(address uintptr) string {
	if address == 0 {
		return ""
	}
	start, n := Pointer(address), 0
	for *(*byte)(unsafe.Add(start, n)) != 0 {
		n++
	}
	return string(unsafe.Slice((*byte)(start), n))
}

// BufferString returns the C string that a function wrote into buffer.
func BufferString(buffer []byte) string {
	text, _, _ := strings.Cut(string(buffer), "\x00")
	return text
}
