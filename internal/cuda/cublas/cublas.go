// Package cublas multiplies matrices with cuBLASLt, which it loads at run time.
package cublas

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/dynlib"
)

// The functions of cublasLt.h that are used.
var (
	getVersion, getStatusString, create, matmul, getHeuristic dynlib.Func
	checkAlgorithm, getAlgorithm                              dynlib.Func
	createOperation, destroyOperation, setOperation           dynlib.Func
	createLayout, destroyLayout, setLayout                    dynlib.Func
	createPreference, destroyPreference, setPreference        dynlib.Func
)

// Info describes the installed library.
type Info struct {
	Path, Version string
	release       driver.Release
}

// Serves says why the library will not do for a card, if it will not.
func (i Info) Serves(card *driver.Card) error {
	if i.release.Has(card) {
		return nil
	}
	return fmt.Errorf("%s is version %s, which has no kernels for %s", i.Path, i.Version, card.Title())
}

var library = driver.Library[Info]{Title: "cuBLASLt", Stem: "libcublasLt", Package: "nvidia-cublas", Bind: bind}

// Load opens the library, once: a copy that suits the machine's cards, if it has any.
func Load() (Info, error) { return library.Load() }

// Require is Load for a program that will use the card.
func Require(card *driver.Card) error { return library.Require(card) }

func bind(lib *dynlib.Library) (Info, error) {
	if err := lib.Bind(map[string]*dynlib.Func{
		"cublasLtGetVersion":                   &getVersion,
		"cublasLtGetStatusString":              &getStatusString,
		"cublasLtCreate":                       &create,
		"cublasLtMatmul":                       &matmul,
		"cublasLtMatmulAlgoGetHeuristic":       &getHeuristic,
		"cublasLtMatmulAlgoCheck":              &checkAlgorithm,
		"cublasLtMatmulAlgoConfigGetAttribute": &getAlgorithm,
		"cublasLtMatmulDescCreate":             &createOperation,
		"cublasLtMatmulDescDestroy":            &destroyOperation,
		"cublasLtMatmulDescSetAttribute":       &setOperation,
		"cublasLtMatrixLayoutCreate":           &createLayout,
		"cublasLtMatrixLayoutDestroy":          &destroyLayout,
		"cublasLtMatrixLayoutSetAttribute":     &setLayout,
		"cublasLtMatmulPreferenceCreate":       &createPreference,
		"cublasLtMatmulPreferenceDestroy":      &destroyPreference,
		"cublasLtMatmulPreferenceSetAttribute": &setPreference,
	}); err != nil {
		return Info{}, err
	}
	v := int(getVersion.Call())
	release := driver.Release{Major: v / 10000, Minor: v / 100 % 100}
	return Info{Path: lib.Path, Version: fmt.Sprintf("%v.%d", release, v%100), release: release}, nil
}

// ErrUnsupported says that the library has no algorithm for a product. Nothing was written.
var ErrUnsupported = errors.New("cuBLASLt has no algorithm for the product")

//go:uintptrescapes
func call(f *dynlib.Func, args ...uintptr) error {
	const notSupported = 15 // CUBLAS_STATUS_NOT_SUPPORTED
	switch status := int32(f.Call(args...)); status {
	case 0:
		return nil
	case notSupported:
		return ErrUnsupported
	default:
		return fmt.Errorf("%s failed: %s", f.Name, dynlib.GoString(getStatusString.Call(uintptr(status))))
	}
}

// set sets an attribute of a descriptor, through the setter for its kind.
func set[T int32 | int64 | device.Ptr](setter *dynlib.Func, descriptor, attribute uintptr, value T) error {
	return call(setter, descriptor, attribute, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value))
}

const maxPlans = 4096

// Handle multiplies on one GPU. It is safe for concurrent use.
type Handle struct {
	ctx      *driver.Context
	handle   uintptr
	room     func() int
	identity string // all that a timing depends on, beside the problem

	mu     sync.Mutex
	plans  *collect.LRU[problem, *plan]
	tuning time.Duration // spent so far
}

// New starts the library on a GPU. Room returns how large a workspace it may borrow just now to time a product.
func New(ctx *driver.Context, room func() int) (*Handle, error) {
	info, err := Load()
	if err != nil {
		return nil, err
	}
	if err := ctx.Enter(); err != nil {
		return nil, err
	}
	defer ctx.Leave()
	h := &Handle{
		ctx:      ctx,
		room:     room,
		identity: fmt.Sprintln(info.Version, ctx.Name, ctx.Multiprocessors),
	}
	h.plans = collect.NewLRU[problem](maxPlans, func(p *plan) {
		_ = ctx.Do(func() error { p.free(); return nil }) // after its calls; a broken context keeps it
	})
	return h, call(&create, uintptr(unsafe.Pointer(&h.handle)))
}

// MaxBatch is the most matrices that one call multiplies: the limit of a grid's third dimension.
const MaxBatch = 1<<16 - 1

// MatMul queues a product in which no size is 0 and the batch is at most MaxBatch.
// A bias may be refused with ErrUnsupported.
func (h *Handle) MatMul(m *device.MatMul, scratch device.Allocator) error {
	problem, args, err := translate(m)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	p, err := h.plans.Get(problem, func() (*plan, error) { return h.newPlan(problem, args, scratch) })
	if err != nil {
		return err
	}
	if !p.supported {
		return ErrUnsupported
	}
	return arena.Borrow(scratch, p.choice.workspace, func(workspace device.Ptr) error {
		words := p.words(&p.choice, args, workspace)
		if p.proven {
			return h.ctx.SubmitWork(p.work, []replay.Use{
				replay.UseOf(&m.A, false), replay.UseOf(&m.B, false), replay.UseOf(&m.Bias, false), replay.UseOf(&m.C, true),
				{Start: workspace, End: workspace + device.Ptr(p.choice.workspace), Writes: true},
			}, words[:])
		}
		first := slices.Clone(words[:])
		err := h.ctx.Do(func() error { return p.multiply(h.ctx.Stream(), first) })
		p.proven = err == nil
		return err
	})
}

// RunsWithoutWorkspace reports whether a product like m has run, and took none.
func (h *Handle) RunsWithoutWorkspace(m *device.MatMul) bool {
	problem, _, err := translate(m)
	h.mu.Lock()
	defer h.mu.Unlock()
	p, known := h.plans.Find(problem)
	return err == nil && known && p.proven && p.choice.workspace == 0
}
