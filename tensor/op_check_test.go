package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// opRow is all that TestOps needs to check an op.
type opRow struct {
	name        string
	op, inPlace tensorOp // inPlace is nil if there is no such form
	want        reference
	types       typeRule
	keeps       kept
	// shapes has several sets of operands. The first is small, and is the one that every check uses.
	shapes   [][][]int
	positive bool // the op is defined only there
}

type tensorOp func(x ...*tensor.Tensor) *tensor.Tensor

// kept is what an op may save for its backward, which is at most what PyTorch's does.
type kept int

const (
	keepsNothing kept = 0
	keepsInputs  kept = 1
	keepsResult  kept = 2
)

// typeRule gives the dtype of a result from that of the operands, or 0 if they are refused.
type typeRule func(d dtype.DType) dtype.DType

func unlessFloat(other dtype.DType) typeRule {
	return func(d dtype.DType) dtype.DType {
		if d.IsFloat() {
			return d
		}
		return other
	}
}

var (
	givesSame   typeRule = func(d dtype.DType) dtype.DType { return d }
	givesBool   typeRule = func(dtype.DType) dtype.DType { return dtype.Bool }
	givesIndex  typeRule = func(dtype.DType) dtype.DType { return dtype.Int64 }
	givesFloat           = unlessFloat(dtype.Float32)
	givesSum             = unlessFloat(dtype.Int64)
	needsFloat           = unlessFloat(0)
	givesNumber typeRule = func(d dtype.DType) dtype.DType {
		if d == dtype.Bool {
			return dtype.Int64
		}
		return d
	}
	givesLoss typeRule = func(d dtype.DType) dtype.DType {
		if !d.IsFloat() {
			return 0
		}
		return dtype.Promote(d, dtype.Float32)
	}
)

func TestOps(t *testing.T) {
	for _, row := range slices.Concat(pointwiseRows(), reductionRows(), lineRows(), arrangingRows()) {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				c := opCheck{row, t, s, rand.New(rand.NewPCG(1, 2))}
				c.values()
				c.specialValues()
				c.wholeNumbers()
				if row.types(dtype.Float64).IsFloat() {
					c.derivatives()
					c.gradientsAgree()
				}
				if row.inPlace != nil {
					c.inPlaceForm()
				}
			}, tensor.Strict())
		})
	}
}

type opCheck struct {
	opRow
	t *testing.T
	s *tensor.Scope
	r *rand.Rand
}

// draw returns operands that every float type holds exactly. In a small set, none ties or lies at a kink.
func (c opCheck) draw(shapes [][]int) (x []plain) {
	order, next := c.r.Perm(56), 0
	for _, shape := range shapes {
		x = append(x, byIndex(shape, func([]int) float64 {
			next++
			return float64(9+2*order[next%len(order)]) / 64 * plainIf(c.positive || c.r.IntN(2) == 0, 1, -1)
		}))
	}
	return x
}

func (c opCheck) upload(x []plain, d dtype.DType, arrange ...func(*tensor.Tensor) *tensor.Tensor) (in []*tensor.Tensor) {
	for _, p := range x {
		in = append(in, p.upload(c.s, d))
	}
	for _, f := range arrange {
		in = applyToAll(in, f)
	}
	return in
}

func applyToAll(in []*tensor.Tensor, f func(*tensor.Tensor) *tensor.Tensor) (out []*tensor.Tensor) {
	for _, t := range in {
		out = append(out, f(t))
	}
	return out
}

// scattered returns a copy of t with gaps between its elements, and its dimensions in the opposite order in memory.
func scattered(t *tensor.Tensor) *tensor.Tensor {
	shape, dims := t.Shape(), make([]int, t.Dim())
	for d := range dims {
		dims[d] = len(dims) - 1 - d
	}
	slices.Reverse(shape)
	return tensor.Zeros(t.Scope(), t.DType(), append(shape, 2)...).Select(-1, 1).Permute(dims...).CopyFrom(t)
}

func (c opCheck) compare(what string, in []*tensor.Tensor) {
	c.t.Helper()
	d, x := in[0].DType(), make([]plain, len(in))
	for i, t := range in {
		x[i] = plainOf(t)
	}
	what = fmt.Sprintf("%s %s%v", what, d, x[0].shape)
	got, want := c.op(in...), c.want(x...)
	if got.DType() != c.types(d) || !slices.Equal(got.Shape(), want.shape) {
		c.t.Fatalf("%s gave %s%v, want %s%v", what, got.DType(), got.Shape(), c.types(d), want.shape)
	}
	if !got.SharesStorage(in[0]) && got.Version() != 0 {
		c.t.Errorf("%s gave a new tensor at version %d", what, got.Version())
	}
	if got.DType().IsInt() { // a division by zero gives 0
		want = each1(func(x float64) float64 { return plainIf(math.IsNaN(x) || math.IsInf(x, 0), 0, x) })(want)
	}
	if got.DType() == dtype.Bool {
		want = each1(func(x float64) float64 { return plainBool(x != 0) })(want)
	}
	tensortest.Values(c.t, what, got, want.data, tensortest.Tolerance(got.DType()))
	for i, t := range in {
		tensortest.Values(c.t, what+", an operand afterwards", t, x[i].data, 0)
	}
}

func (c opCheck) values() {
	for _, shapes := range c.shapes {
		x := c.draw(shapes)
		c.compare("packed", c.upload(x, dtype.Float32))
		c.compare("strided", c.upload(x, dtype.Float64, scattered))
	}
	x := c.draw(c.shapes[0])
	c.compare("packed", c.upload(x, dtype.BFloat16))
	c.compare("packed", c.upload(x, dtype.Float16))
	c.compare("broadcast", c.upload(x, dtype.Float32, func(t *tensor.Tensor) *tensor.Tensor {
		return t.Narrow(-1, 0, 1).Expand(t.Shape()...)
	}))
}

func (c opCheck) specialValues() {
	for _, special := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0} {
		x := c.draw(c.shapes[0])
		for i, p := range x {
			p.data[i%len(p.data)], p.data[len(p.data)-1] = special, special
		}
		c.compare(fmt.Sprint("with ", special), c.upload(x, dtype.Float32))
		c.compare(fmt.Sprint("with ", special), c.upload(x, dtype.Float64))
	}
}

func (c opCheck) wholeNumbers() {
	for _, d := range []dtype.DType{dtype.Int32, dtype.Bool} {
		in := c.upload(c.draw(c.shapes[0]), dtype.Float64, func(t *tensor.Tensor) *tensor.Tensor { return t.MulScalar(2).Floor().To(d) })
		if c.types(d) == 0 {
			_ = tensortest.Refused(c.t, c.s, tensor.ErrDType, func() { c.op(in...) })
		} else {
			c.compare("packed", in)
		}
	}
}

// weighted is a scalar that depends on each element in its own way, and has a second derivative even if op has none.
func weighted(y *tensor.Tensor) *tensor.Tensor {
	weights := tensor.Linspace(y.Scope(), y.DType(), 0.5, 1.5, y.Numel()).View(y.Shape()...)
	return y.MulScalar(0.25).Sin().Mul(weights).Sum()
}

func (c opCheck) gradients(loss *tensor.Tensor, in []*tensor.Tensor, opts ...tensor.BackwardOption) []*tensor.Tensor {
	c.t.Helper()
	grads, err := tensor.Grad(loss, in, opts...)
	tensortest.Must(c.t, err)
	return grads
}

func (c opCheck) derivatives() {
	for _, shapes := range c.shapes {
		x, along := c.draw(shapes), c.upload(c.draw(shapes), dtype.Float64)
		if len(x[0].data) > 24 {
			continue // its values repeat, so some tie
		}
		first := func(in []*tensor.Tensor) *tensor.Tensor { return weighted(c.op(in...)) }
		c.differentiate("first derivative", x, first)
		c.differentiate("second derivative", x, func(in []*tensor.Tensor) *tensor.Tensor {
			total := in[0].Sum().MulScalar(0)
			for i, g := range c.gradients(first(in), in, tensor.CreateGraph()) {
				total = total.Add(g.Mul(along[i]).Sum())
			}
			return total
		})
	}
}

// differentiate compares the gradient of f with central differences, in a random direction for each operand.
func (c opCheck) differentiate(what string, x []plain, f func(in []*tensor.Tensor) *tensor.Tensor) {
	const step = 1e-6
	in := c.upload(x, dtype.Float64, (*tensor.Tensor).RequireGrad)
	for i, g := range c.gradients(f(in), in) {
		direction := tensortest.Normal(c.s, c.r, dtype.Float64, x[i].shape...)
		at := func(distance float64) float64 {
			moved := slices.Clone(in)
			moved[i] = in[i].Add(direction.MulScalar(distance))
			return tensor.Item[float64](f(moved))
		}
		if g == nil {
			g = tensor.ZerosLike(direction)
		}
		if want := (at(step) - at(-step)) / (2 * step); !math.IsNaN(want) {
			tensortest.Values(c.t, fmt.Sprintf("%s by operand %d of shape %v", what, i, x[i].shape), g.Mul(direction).Sum(), []float64{want}, 1e-6)
		}
	}
}

// gradientsAgree checks the gradients that were just verified against those of the same op used in other ways.
func (c opCheck) gradientsAgree() {
	x := c.draw(c.shapes[0])
	gradientsOf := func(d dtype.DType, op tensorOp) []*tensor.Tensor {
		in := c.upload(x, d, (*tensor.Tensor).RequireGrad)
		return c.gradients(c.s.Nest(func() *tensor.Tensor { return weighted(op(applyToAll(in, (*tensor.Tensor).Clone)...)) }), in)
	}
	want := gradientsOf(dtype.Float64, c.op)
	agree := func(what string, d dtype.DType, op tensorOp) {
		for i, g := range gradientsOf(d, op) {
			tensortest.Same(c.t, fmt.Sprintf("gradient %d, %s", i, what), g, want[i], tensortest.Tolerance(d))
		}
	}
	in := c.upload(x, dtype.Float64, (*tensor.Tensor).RequireGrad)
	for i, g := range c.gradients(weighted(c.op(in...)), in, tensor.RetainGraph()) {
		tensortest.Same(c.t, "the gradient when no buffer can be reused", g, want[i], 1e-12)
	}
	agree("in bfloat16", dtype.BFloat16, c.op)
	agree("of strided operands", dtype.Float64, func(in ...*tensor.Tensor) *tensor.Tensor { return c.op(applyToAll(in, scattered)...) })
	agree("of donated operands", dtype.Float32, func(in ...*tensor.Tensor) *tensor.Tensor {
		return c.op(applyToAll(in, (*tensor.Tensor).Donate)...)
	})
	agree("after writes to all that it must not save", dtype.Float64, func(in ...*tensor.Tensor) *tensor.Tensor {
		y := c.op(in...)
		result := y.Clone()
		if c.keeps&keepsInputs == 0 {
			applyToAll(in, (*tensor.Tensor).ZeroInPlace)
		}
		if c.keeps&keepsResult == 0 && !y.SharesStorage(in[0]) {
			y.ZeroInPlace()
		}
		return result
	})
	if c.inPlace != nil {
		agree("in place", dtype.Float64, c.inPlace)
		agree("in place on a view", dtype.Float64, func(in ...*tensor.Tensor) *tensor.Tensor {
			view := scattered(in[0])
			c.inPlace(append([]*tensor.Tensor{view}, in[1:]...)...)
			return view
		})
	}
}

func (c opCheck) inPlaceForm() {
	for _, shapes := range c.shapes {
		in := c.upload(c.draw(shapes), dtype.Float32, scattered)
		want, version := c.op(in...), in[0].Version()
		if got := c.inPlace(in...); got != in[0] || got.Version() != version+1 {
			c.t.Errorf("in place on %v, it must return its destination after one write, but made %d", shapes, in[0].Version()-version)
		}
		tensortest.Same(c.t, "the result in place", in[0], want, 1e-6)
	}
	in := c.upload(c.draw(c.shapes[0]), dtype.Float64)
	target, before := in[0], plainOf(in[0])
	refused := func(kind error, dest *tensor.Tensor) {
		_ = tensortest.Refused(c.t, c.s, kind, func() { c.inPlace(append([]*tensor.Tensor{dest}, in[1:]...)...) })
	}
	refused(tensor.ErrOverlap, target.Narrow(0, 0, 1).Expand(target.Shape()...))
	refused(tensor.ErrReadOnly, target.Detach())
	refused(tensor.ErrLeaf, target.RequireGrad())
	if tensortest.Values(c.t, "the destination after refusals", target, before.data, 0); target.Version() != 0 {
		c.t.Error("a refusal moved the version")
	}
}
