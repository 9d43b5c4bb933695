package tensor

import (
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

func init() {
	bridge.Offer[Tensor, Scope, Param, BackwardOption](bridged{})
	bridge.Catch = catch
}

// bridged is the bridge.Core, through which collectives and optimizers write.
type bridged struct{}

func (bridged) StartAsync(op string, dst, src *Tensor, start bridge.Transfer) {
	c := beginWrite(op, dst)
	defer c.end()
	c.mustBeUntracked(dst)
	c.mustBeWritable(dst)
	if src != nil && src != dst {
		c.accept(src)
		c.mustBeUntracked(src)
	}
	if start == nil {
		dst.assign(src.raw(src.l, lent).Reshape(dst.l.Shape()...))
		return
	}
	var packed *Tensor
	if dst.l.Contiguous() || src == dst {
		packed = c.packedAs(dst, dst.dtype)
	} else {
		packed = c.emptyLike(dst, dst.dtype)
	}
	operands := []storage.Operand{{View: packed.view(), Reads: src == dst, Writes: true}}
	if src != nil && src != dst {
		operands = append(operands, storage.Operand{View: c.packedAs(src, src.dtype).view(), Reads: true})
	}
	c.must(c.mem.StartAsync(func(d device.Device, views []device.View) (func(), error) {
		return start(d, views[0].First(), views[len(views)-1].First())
	}, operands...))
	if packed != dst {
		dst.assign(packed)
	}
}

func (bridged) HasHooks(opts []BackwardOption) bool {
	var o backwardOptions
	for _, set := range opts {
		if set != nil { // the backward refuses that
			set(&o)
		}
	}
	return o.hooks != nil
}

// gradBucket is the bridge.Bucket.
type gradBucket struct {
	*storage.Bucket
	params []*Param
}

func (bridged) NewBucket(params []*Param) bridge.Bucket[Scope] {
	cells, lengths := make([]*storage.Cell, len(params)), make([]int, len(params))
	for i, p := range params {
		cells[i], lengths[i] = &p.grad, p.Numel()
	}
	return gradBucket{storage.NewBucket(wide(params[0].dtype), cells, lengths), params}
}

func (b gradBucket) StartAsync(s *Scope, op string, start bridge.Transfer) []bool {
	c := s.beginOn(op, b.params...)
	defer c.end()
	for _, p := range b.params {
		c.mustBeSound(p, true)
	}
	missing, err := c.mem.StartOnBucket(b.Bucket, func(d device.Device, views []device.View) (func(), error) {
		return start(d, views[0].Base, views[0].Base)
	})
	c.must(err)
	return missing
}

// placeGrad gives p, which has no gradient, its place in its bucket, and returns the view l of that
// for the caller to overwrite. It returns nil if p shares no bucket. The caller holds the gradient's lock.
func (s *Scope) placeGrad(p *Param, l *layout.Layout) *Tensor {
	st, err := s.mem.Place(&p.grad)
	s.must(err)
	if st == nil {
		return nil
	}
	whole := s.handle(st, p.l, nil, writable)
	if !l.Covers(p.Numel()) {
		whole.fill(0)
	}
	return whole.raw(l, writable)
}
