package cudnn

import (
	"errors"
	"math"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
)

var (
	// ErrUnsupported says that an attention is not of a kind that the fused kernels take.
	ErrUnsupported = errors.New("cuDNN does not take this attention")
	// ErrNoPlan says that the library refused an attention that it should take.
	ErrNoPlan = errors.New("cuDNN has no plan for an attention")
)

var dataTypes = map[dtype.DType]dataType{dtype.Float16: typeFloat16, dtype.BFloat16: typeBFloat16}

// Attention queues the forward pass, or the backward pass if g is not nil. The first call with
// each layout builds a plan, which is slow. After ErrUnsupported or ErrNoPlan nothing was written.
func (h *Handle) Attention(a *device.Attention, g *device.AttentionGrads, scratch device.Allocator) error {
	problem, addresses, ok := translate(a, g)
	if !ok || !h.takes(&problem) {
		return ErrUnsupported
	}
	problem.padded = problem.backward && h.info.number <= lastWithWholeKeyTiles && a.K.Sizes[2]%keyTile != 0
	h.mu.Lock()
	defer h.mu.Unlock()
	p, err := h.plans.Get(problem, h.entered(func() *plan { return h.newPlan(&problem) }))
	if err != nil {
		return err
	}
	if p.refusal != nil {
		return p.refusal
	}
	scalars := [...]float32{float32(a.Scale), float32(math.Inf(-1)), 1}
	for i := range p.scalars {
		addresses[portScale+port(i)] = address(unsafe.Pointer(&p.scalars[i])) // the cache keeps p alive
	}
	offsets, size := problem.temporaries()
	return arena.Borrow(scratch, size+p.workspace, func(workspace device.Ptr) error {
		for port := portRowSums; port <= portKeys; port++ {
			addresses[port] = address(workspace) + address(offsets[port])
		}
		if err := h.fillLengths(&problem, &addresses); err != nil {
			return err
		}
		return h.ctx.Submit(func(uintptr, []uintptr) error {
			p.scalars = scalars
			return h.run(p, &addresses, address(workspace)+address(size))
		})
	})
}

// temporaries lays out the stored tensors that are not the caller's. All have 4-byte elements.
func (p *problem) temporaries() (offsets [ports]int, size int) {
	add := func(port port, s shape) {
		offsets[port] = size
		size += (4*s.elements() + arena.Alignment - 1) / arena.Alignment * arena.Alignment
	}
	if p.backward {
		add(portRowSums, p.perRow())
		add(portQGradSum, p.shapes[portQ])
	}
	if p.padded {
		add(portQueries, p.perSequence())
		add(portKeys, p.perSequence())
	}
	return offsets, size
}

func (h *Handle) fillLengths(p *problem, addresses *[ports]address) error {
	if !p.padded {
		return nil
	}
	batch := p.perSequence().elements()
	return errors.Join(
		h.ctx.FillWords(device.Ptr(addresses[portQueries]), uint32(p.shapes[portQ].sizes[2]), batch),
		h.ctx.FillWords(device.Ptr(addresses[portKeys]), uint32(p.shapes[portK].sizes[2]), batch))
}

func (h *Handle) run(p *plan, addresses *[ports]address, workspace address) error {
	ids, bound := make([]integer, len(p.ports)), make([]address, len(p.ports))
	for i, port := range p.ports {
		ids[i], bound[i] = port.id(), addresses[port]
	}
	var b builder
	defer b.free()
	pack := b.build(kindVariantPack, with(packIDs, ids...), with(packAddresses, bound...), with(packWorkspace, workspace))
	if b.err != nil {
		return b.err
	}
	return call(&execute, h.handle, uintptr(p.descriptor), uintptr(pack))
}

// takes reports whether the fused kernels of this card serve the problem's sizes.
func (h *Handle) takes(p *problem) bool {
	q, v := p.shapes[portQ].sizes, p.shapes[portV].sizes
	queries, keys, width, valueWidth := q[2], v[2], q[3], v[3]
	if h.ctx.Major < 8 || queries == 1 || keys == 1 || p.causal && queries != keys || width%8 != 0 || valueWidth%8 != 0 {
		return false
	}
	return max(width, valueWidth) <= 128 || h.ctx.Major == 9 && width == 256 && valueWidth == 256
}

// translate reports false for a type or a layout that the fused kernels do not take.
func translate(a *device.Attention, g *device.AttentionGrads) (p problem, addresses [ports]address, ok bool) {
	p = problem{causal: a.Causal, backward: g != nil}
	addresses[portLogSumExp] = address(a.LogSumExp.First())
	if p.dataType, ok = dataTypes[a.Q.DType]; !ok || addresses[portLogSumExp]%byteAlignment != 0 {
		return p, addresses, false
	}
	operands := [views]*device.View{portQ: &a.Q, portK: &a.K, portV: &a.V, portOut: &a.Out}
	if g != nil {
		operands[portOutGrad], operands[portQGrad], operands[portKGrad], operands[portVGrad] = &g.Out, &g.Q, &g.K, &g.V
	}
	for i, v := range operands {
		if v == nil {
			continue
		}
		addresses[i] = address(v.First())
		if p.shapes[i], ok = shapeOf(v); !ok {
			return p, addresses, false
		}
	}
	return p, addresses, true
}

func shapeOf(v *device.View) (s shape, ok bool) {
	span, width := v.Span(), v.Sizes[3]
	s.sizes[3], s.strides[3] = integer(width), 1
	for d := range 3 {
		stride := v.Strides[d]
		if v.Sizes[d] == 1 {
			stride = span // it means nothing, but the library checks it
		}
		if stride < width || stride*v.DType.Size()%byteAlignment != 0 {
			return s, false
		}
		s.sizes[d], s.strides[d] = integer(v.Sizes[d]), integer(stride)
	}
	return s, v.First()%byteAlignment == 0 && span <= math.MaxInt32
}
