package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
	"github.com/slate/slate/internal/storage"
)

// Empty returns a tensor whose values are whatever its memory held.
func Empty(s *Scope, d dtype.DType, shape ...int) *Tensor {
	c := s.begin("Empty")
	defer c.end()
	return c.lift(c.empty(d, shape...), c.depth)
}

// Zeros returns a tensor of zeros.
func Zeros(s *Scope, d dtype.DType, shape ...int) *Tensor { return full(s, "Zeros", d, 0, shape) }

// Ones returns a tensor of ones.
func Ones(s *Scope, d dtype.DType, shape ...int) *Tensor { return full(s, "Ones", d, 1, shape) }

// Full returns a tensor in which every element is value.
func Full(s *Scope, d dtype.DType, value float64, shape ...int) *Tensor {
	return full(s, "Full", d, value, shape)
}

// EmptyLike is [Empty] with the scope, dtype and shape of t.
func EmptyLike(t *Tensor) *Tensor { return Empty(t.Scope(), t.dtype, t.l.Shape()...) }

// ZerosLike is [Zeros] with the scope, dtype and shape of t.
func ZerosLike(t *Tensor) *Tensor { return full(t.Scope(), "ZerosLike", t.dtype, 0, t.l.Shape()) }

// OnesLike is [Ones] with the scope, dtype and shape of t.
func OnesLike(t *Tensor) *Tensor { return full(t.Scope(), "OnesLike", t.dtype, 1, t.l.Shape()) }

// FullLike is [Full] with the scope, dtype and shape of t.
func FullLike(t *Tensor, value float64) *Tensor {
	return full(t.Scope(), "FullLike", t.dtype, value, t.l.Shape())
}

func full(s *Scope, op string, d dtype.DType, value float64, shape []int) *Tensor {
	c := s.begin(op)
	defer c.end()
	return c.lift(c.empty(d, shape...).fill(value).fresh(), c.depth)
}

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
	l := layout.RowMajor(shape...)
	return &l
}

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
	return s.base(st, l)
}

// base returns a writable handle with a history of its own, taking over a handle to st.
func (s *Scope) base(st *storage.Storage, l *layout.Layout) *Tensor {
	return s.handle(st, l, s.spareHistories.New(), writable)
}

// The methods below write outside autograd, to buffers that an op owns.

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

func isWhole(x float64) bool { return x == math.Trunc(x) && math.Abs(x) < 0x1p63 }

func number(x float64) ir.Number {
	if isWhole(x) {
		return ir.Number{Float: x, Int: int64(x)}
	}
	return ir.Number{Float: x}
}

// wide returns the type in which values of type d are summed.
func wide(d dtype.DType) dtype.DType {
	if d == dtype.Bool {
		return dtype.Int64
	}
	return ir.TypeOf(d).DType()
}
