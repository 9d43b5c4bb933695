package cublas

import (
	"errors"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/device"
)

// Constants of cublasLt.h and cublas_api.h.
const (
	operationTransposeA = 3
	operationTransposeB = 4
	operationEpilogue   = 7
	operationBias       = 8

	layoutBatchCount  = 5
	layoutBatchStride = 6

	transpose    int32 = 1
	epilogueBias int32 = 4

	compute32 = 68 // CUBLAS_COMPUTE_32F, which never rounds to TF32
	compute64 = 70
)

// dataTypes holds each type's cudaDataType.
var dataTypes = map[dtype.DType]uintptr{dtype.Float32: 0, dtype.Float64: 1, dtype.Float16: 2, dtype.BFloat16: 14}

// lastPlan numbers the plans, since a new one may have the addresses of one that was freed.
var lastPlan atomic.Uintptr

// plan is a problem's descriptors and algorithm.
type plan struct {
	problem
	handle    uintptr
	operation uintptr
	layouts   [3]uintptr // of a, b and c
	supported bool
	proven    bool // it has run, so the library will not refuse it
	choice    candidate
	bias      device.Ptr  // the one that operation holds
	work      replay.Work // of multiply
}

func (h *Handle) newPlan(problem problem, args arguments, scratch device.Allocator) (*plan, error) {
	if err := h.ctx.Enter(); err != nil {
		return nil, err
	}
	defer h.ctx.Leave()
	p := &plan{problem: problem, handle: h.handle}
	p.work = replay.Work{Queue: p.multiply, ID: lastPlan.Add(1)}
	err := p.describe(args.bias)
	if err == nil {
		err = h.choose(p, args, scratch)
	}
	if err != nil && !errors.Is(err, ErrUnsupported) {
		p.free()
		return nil, err
	}
	p.supported = err == nil
	return p, nil
}

func (p *plan) describe(bias device.Ptr) error {
	compute, scale := uintptr(compute32), dataTypes[dtype.Float32]
	if p.c.dtype == dtype.Float64 {
		compute, scale = compute64, dataTypes[dtype.Float64]
	}
	err := call(&createOperation, uintptr(unsafe.Pointer(&p.operation)), compute, scale)
	if err != nil {
		return err
	}
	if p.a.transposed {
		err = set(&setOperation, p.operation, operationTransposeA, transpose)
	}
	if p.b.transposed {
		err = errors.Join(err, set(&setOperation, p.operation, operationTransposeB, transpose))
	}
	if bias != 0 {
		// The heuristic reads the bias's alignment from its address.
		err = errors.Join(err, set(&setOperation, p.operation, operationEpilogue, epilogueBias), p.setBias(bias))
	}
	for i, m := range []matrix{p.a, p.b, p.c} {
		err = errors.Join(err, m.describe(&p.layouts[i], p.batch))
	}
	return err
}

func (m matrix) describe(layout *uintptr, batch int) error {
	err := call(&createLayout, uintptr(unsafe.Pointer(layout)), dataTypes[m.dtype], uintptr(m.rows), uintptr(m.columns), uintptr(m.leading))
	if err != nil || batch == 1 {
		return err
	}
	return errors.Join(
		set(&setLayout, *layout, layoutBatchCount, int32(batch)),
		set(&setLayout, *layout, layoutBatchStride, int64(m.batchStride)))
}

func (p *plan) setBias(bias device.Ptr) error {
	if bias == p.bias {
		return nil
	}
	p.bias = bias
	return set(&setOperation, p.operation, operationBias, bias)
}

func (p *plan) free() {
	if p.operation != 0 {
		destroyOperation.Call(p.operation)
	}
	for _, layout := range p.layouts {
		if layout != 0 {
			destroyLayout.Call(layout)
		}
	}
}

// The words of one product are the arguments of cublasLtMatmul, and then these.
const (
	alphaWord = 16 + iota
	betaWord
	biasWord
	productWords
)

// words describes a product for multiply. The candidate must last until then.
func (p *plan) words(c *candidate, args arguments, workspace device.Ptr) [productWords]uintptr {
	bits := func(factor float64) uintptr {
		if p.c.dtype == dtype.Float64 {
			return uintptr(math.Float64bits(factor))
		}
		return uintptr(math.Float32bits(float32(factor)))
	}
	return [...]uintptr{
		p.handle, p.operation,
		0, uintptr(args.a), p.layouts[0], uintptr(args.b), p.layouts[1],
		0, uintptr(args.c), p.layouts[2], uintptr(args.c), p.layouts[2],
		uintptr(unsafe.Pointer(&c.algorithm)), uintptr(workspace), uintptr(c.workspace), 0,
		bits(args.alpha), bits(args.beta), uintptr(args.bias),
	}
}

func (p *plan) multiply(stream uintptr, words []uintptr) error {
	if err := p.setBias(device.Ptr(words[biasWord])); err != nil {
		return err
	}
	words[2], words[7], words[15] = uintptr(unsafe.Pointer(&words[alphaWord])), uintptr(unsafe.Pointer(&words[betaWord])), stream
	return call(&matmul, words[:alphaWord]...)
}
