package tensor

import (
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
	"github.com/slate/slate/internal/storage"
)

// scalarLayout is the layout of every new scalar.
var scalarLayout = &layout.Layout{}

// rowMajor returns the packed layout of a shape that the user gave or implied.
func (s *Scope) rowMajor(shape ...int) *layout.Layout {
	if len(shape) == 0 {
		return scalarLayout
	}
	if err := layout.Check(shape); err != nil {
		s.fail(ErrShape, "shape %v: %v", append([]int(nil), shape...), err)
	}
	return s.intern(layout.RowMajor(shape...))
}

// intern returns l in memory that tensors may share.
func (s *Scope) intern(l layout.Layout) *layout.Layout { return s.layouts.Intern(&l) }

// packed returns the packed layout of l's shape, which is l itself if that will do.
func (s *Scope) packed(l *layout.Layout) *layout.Layout {
	if l.Offset == 0 && l.Contiguous() && l.Len() > 0 { // an empty view is contiguous with any strides
		return l
	}
	return s.rowMajor(l.Shape()...)
}

func (s *Scope) empty(d dtype.DType, shape ...int) *Tensor {
	s.mustBeDType(d)
	return s.allocate(d, s.rowMajor(shape...), -1)
}

// emptyLike returns a packed tensor of type d with the shape of t.
func (s *Scope) emptyLike(t *Tensor, d dtype.DType) *Tensor { return s.allocate(d, s.packed(t.l), -1) }

// allocate returns the view l of a new storage of length elements, or of as many as l has if that is -1.
func (s *Scope) allocate(d dtype.DType, l *layout.Layout, length int) *Tensor {
	if length < 0 {
		length = l.Len()
	}
	st, err := s.mem.New(d, length)
	s.must(err)
	st.ChannelsLast = l.IsChannelsLast()
	return s.base(st, l)
}

// base returns a writable handle with a history of its own, taking over a handle to st.
func (s *Scope) base(st *storage.Storage, l *layout.Layout) *Tensor {
	return s.handle(st, l, s.spareHistories.New(), writable)
}

// fill and assign write outside autograd, to buffers that an op owns.
func (t *Tensor) fill(value float64) *Tensor {
	f := pointwise.Fill
	if !t.dtype.IsFloat() && isWhole(value) {
		f = pointwise.FillInt
	}
	t.scope.must(t.scope.mem.Map(f, []ir.Number{number(value)}, t.view()))
	return t
}

func (t *Tensor) assign(src *Tensor) *Tensor {
	t.scope.must(t.scope.mem.Copy(t.view(), src.view()))
	return t
}

// fresh marks t as a finished result, which starts at version 0.
func (t *Tensor) fresh() *Tensor {
	t.st.ResetVersion()
	return t
}

// alias returns another handle to t's storage and history.
func (t *Tensor) alias(l *layout.Layout) *Tensor {
	t.st.Retain()
	return t.scope.handle(t.st, l, t.h, t.access)
}

// raw returns a handle to t's storage that is outside autograd.
func (t *Tensor) raw(l *layout.Layout, a access) *Tensor {
	t.st.Retain()
	return t.scope.handle(t.st, l, nil, a)
}

// at is alias for a layout that has just been computed.
func (t *Tensor) at(l layout.Layout) *Tensor { return t.alias(t.scope.layouts.Intern(&l)) }

func (t *Tensor) describe() string { return fmt.Sprintf("%s%v", t.dtype, t.l.Shape()) }

func (t *Tensor) bytes() int64 { return int64(t.l.Len() * t.dtype.Size()) }

// packedAs returns t, or an untracked copy, that is contiguous and of type d.
func (s *Scope) packedAs(t *Tensor, d dtype.DType) *Tensor {
	if t.dtype == d && t.l.Contiguous() {
		return t
	}
	return s.emptyLike(t, d).assign(t)
}

// tile reports whether views share one storage and its history, and reach each of its elements exactly once.
// An op on such views can record the whole storage as its one input, and write its gradient in one buffer.
func tile(views ...*Tensor) bool {
	first, total := views[0], 0
	for i, t := range views {
		if t.st != first.st || t.h != first.h || t.l.OverlapsItself() {
			return false
		}
		for _, earlier := range views[:i] {
			if layout.Overlap(t.l, earlier.l) {
				return false
			}
		}
		total += t.l.Len()
	}
	return total == first.st.Len()
}

// discard ends an open handle that the user never saw.
func (t *Tensor) discard() { t.close(expired, t.site) }

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// values returns a read-only handle to t's values that is outside autograd.
func (t *Tensor) values() *Tensor { return t.raw(t.l, detached) }

// wholeStorage returns a flat view of all of t's storage, with t's history.
func (t *Tensor) wholeStorage() *Tensor { return t.alias(t.scope.rowMajor(t.st.Len())) }

// reserve has the memory of a new tensor allocated even if nothing writes it.
func (t *Tensor) reserve() *Tensor {
	t.st.Reserve()
	return t
}

// expendable marks a new tensor that the op drops if the launch that fills it fails.
func (t *Tensor) expendable() *Tensor {
	t.st.Expendable()
	return t
}

// dispense has the result of a routine computed again for the backward, in place of being kept, if it is large.
func (t *Tensor) dispense() { t.st.Dispense() }
