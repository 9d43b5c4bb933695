// Package cudnn runs fused attention and convolutions through cuDNN 9's backend API, which it loads at run time.
package cudnn

import (
	"fmt"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/dynlib"
)

// The functions of cudnn_graph.h that are used.
var (
	getVersion, getCudartVersion, getErrorString, getLastError, create, setStream dynlib.Func
	createDescriptor, destroyDescriptor, setAttribute, getAttribute               dynlib.Func
	finalize, execute                                                             dynlib.Func
)

// Versions, as cudnnGetVersion gives them.
const (
	// Earlier versions have known faults in attention, and mask with another value.
	oldestVersion = 91002
	// From this version on, a card must be a Turing or later.
	firstWithoutVolta = 91100
	// Up to this version the backward pass needs a padding mask unless the keys fill whole tiles.
	lastWithWholeKeyTiles = 91500
)

const keyTile = 128

// Info describes the installed library.
type Info struct {
	Path, Version string
	number        int
}

// Load opens the library, once. It needs no GPU.
func Load() (Info, error) { return load() }

var load = sync.OnceValues(func() (Info, error) {
	// cuDNN opens NVRTC by name, and so finds the copy that is already loaded.
	if _, err := nvrtc.Load(); err != nil {
		return Info{}, fmt.Errorf("cuDNN needs NVRTC: %w", err)
	}
	spec := dynlib.Spec{Title: "cuDNN", Files: []string{"libcudnn.so.9"}, Check: checkParts, Companions: parts, Cure: cure()}
	lib, err := dynlib.Open(spec)
	if err != nil {
		return Info{}, err
	}
	if err := lib.Bind(map[string]*dynlib.Func{
		"cudnnGetVersion":               &getVersion,
		"cudnnGetCudartVersion":         &getCudartVersion,
		"cudnnGetErrorString":           &getErrorString,
		"cudnnGetLastErrorString":       &getLastError,
		"cudnnCreate":                   &create,
		"cudnnSetStream":                &setStream,
		"cudnnBackendCreateDescriptor":  &createDescriptor,
		"cudnnBackendDestroyDescriptor": &destroyDescriptor,
		"cudnnBackendSetAttribute":      &setAttribute,
		"cudnnBackendGetAttribute":      &getAttribute,
		"cudnnBackendFinalize":          &finalize,
		"cudnnBackendExecute":           &execute,
	}); err != nil {
		return Info{}, err
	}
	built := build{int(getVersion.Call()), int(getCudartVersion.Call()) / 1000}
	if err := built.check(lib.Path); err != nil { // for what its files did not show
		return Info{}, &dynlib.MissingError{Spec: spec, Cause: err}
	}
	return Info{Path: lib.Path, Version: spellVersion(built.version), number: built.version}, nil
})

// call must run on a pinned thread, where the library keeps the reason for its last failure.
//
//go:uintptrescapes
func call(f *dynlib.Func, args ...uintptr) error {
	status := int32(f.Call(args...))
	if status == 0 {
		return nil
	}
	reason := make([]byte, 1024)
	getLastError.Call(uintptr(unsafe.Pointer(&reason[0])), uintptr(len(reason)))
	return fmt.Errorf("%s failed: %s", f.Name, strings.Join(strings.Fields(
		dynlib.GoString(getErrorString.Call(uintptr(status)))+" "+dynlib.BufferString(reason)), " "))
}

const maxPlans, maxConvolutions = 128, 4096

// Handle runs work on one GPU. It is safe for concurrent use.
type Handle struct {
	ctx  *driver.Context
	info Info

	mu     sync.Mutex
	handle uintptr
	plans  *collect.LRU[problem, *plan]

	convolutions *collect.LRU[convolution, *plan]
	tuning       time.Duration // spent so far on timing their engines
}

// New starts the library on a GPU.
func New(ctx *driver.Context) (*Handle, error) {
	info, err := Load()
	if err != nil {
		return nil, err
	}
	if err := ctx.Enter(); err != nil {
		return nil, err
	}
	defer ctx.Leave()
	h := &Handle{ctx: ctx, info: info}
	h.plans = collect.NewLRU[problem](maxPlans, h.free)
	h.convolutions = collect.NewLRU[convolution](maxConvolutions, h.free)
	if err := call(&create, uintptr(unsafe.Pointer(&h.handle))); err != nil {
		return nil, err
	}
	return h, call(&setStream, h.handle, ctx.Stream())
}
