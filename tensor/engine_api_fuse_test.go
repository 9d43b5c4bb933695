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

// Fused and unfused, a function gives the same values, dtype, and first and second derivatives.
func TestFuseEqualsPlainOps(t *testing.T) {
	const f64, f32, bf16 = dtype.Float64, dtype.Float32, dtype.BFloat16
	inner := tensor.Fuse(func(x ...ten) ten { return x[0].Mul(x[1]).Tanh() })
	for name, c := range map[string]struct {
		shapes [][]int
		types  []dtype.DType
		f      tensorOp
	}{
		"chain":        {[][]int{{2, 3}, {2, 3}}, []dtype.DType{f64, f64}, func(x ...ten) ten { return x[0].SiLU().Mul(x[1]).AddScalar(0.5).Exp() }},
		"shared value": {[][]int{{70}}, []dtype.DType{f64}, func(x ...ten) ten { h := x[0].Sin(); return h.Mul(h).Div(h.Square().AddScalar(1)).Sub(x[0]) }},
		"broadcast":    {[][]int{{2, 1, 3}, {4, 1}, {}}, []dtype.DType{f64, f64, f64}, func(x ...ten) ten { return x[0].Mul(x[1]).Add(x[2]).GELU() }},
		"scalars":      {[][]int{{}, {}}, []dtype.DType{f32, f32}, func(x ...ten) ten { return x[0].Maximum(x[1]).Sigmoid() }},
		"empty":        {[][]int{{0, 3}, {3}}, []dtype.DType{f32, f32}, func(x ...ten) ten { return x[0].Mul(x[1]).Cos() }},
		"mask": {[][]int{{9}, {9}}, []dtype.DType{f64, f64}, func(x ...ten) ten {
			return tensor.Where(x[0].Gt(x[1]).LogicalAnd(x[0].LtScalar(1)), x[0].Square(), x[1].Clamp(-1, 1)).MaskedFill(x[1].LtScalar(-1), 2)
		}},
		"mixed floats":   {[][]int{{5}, {5}, {5}}, []dtype.DType{bf16, f32, f64}, func(x ...ten) ten { return x[0].Mul(x[1]).MulScalar(0.3).Add(x[2]).Tanh() }},
		"weak scalar":    {[][]int{{5}, {}}, []dtype.DType{f32, f64}, func(x ...ten) ten { return x[0].Mul(x[1]).Sin() }},
		"casts":          {[][]int{{5}}, []dtype.DType{f32}, func(x ...ten) ten { return x[0].To(f64).Exp().To(f32).Mul(x[0].MulScalar(3).To(dtype.Int32)) }},
		"half":           {[][]int{{40}, {40}}, []dtype.DType{bf16, bf16}, func(x ...ten) ten { return x[0].Sigmoid().Mul(x[1]) }},
		"integers":       {[][]int{{6}, {6}}, []dtype.DType{dtype.Int32, f32}, func(x ...ten) ten { return x[0].AddScalar(2).Square().Mul(x[1]).Add(x[0].DivScalar(2)) }},
		"wrapping":       {[][]int{{6}}, []dtype.DType{dtype.Uint8}, func(x ...ten) ten { return x[0].AddScalar(200).MulScalar(3).GtScalar(89) }},
		"identity":       {[][]int{{3}}, []dtype.DType{f64}, func(x ...ten) ten { return x[0] }},
		"unused operand": {[][]int{{3}, {2, 3}}, []dtype.DType{f64, f64}, func(x ...ten) ten { return x[0].Exp() }},
		"flat":           {[][]int{{3}}, []dtype.DType{f64}, func(x ...ten) ten { return x[0].Floor().Add(x[0].Sign()) }},
		"Detach":         {[][]int{{4}, {4}}, []dtype.DType{f64, f64}, func(x ...ten) ten { return x[0].Mul(x[0].Mul(x[1]).Detach()).Sin().Mul(x[1]) }},
		"NoGrad": {[][]int{{4}, {4}}, []dtype.DType{f64, f64}, func(x ...ten) ten {
			var constant, view ten
			x[0].Scope().NoGrad(func() { constant, view = inner(x[0], x[1]).Add(x[0].Clone()), x[1].To(f64) })
			return x[0].Mul(constant).Mul(view).Exp()
		}},
		"copies in NoGrad": {[][]int{{4}}, []dtype.DType{f32}, func(x ...ten) ten {
			var same, wider ten
			x[0].Scope().NoGrad(func() { same, wider = x[0].Clone(), x[0].To(f64) })
			return x[0].Square().Mul(same).Mul(wider)
		}},
		"nested": {[][]int{{4}, {4}}, []dtype.DType{f64, f64}, func(x ...ten) ten { return inner(inner(x[0], x[1]), x[0]) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				r := rand.New(rand.NewPCG(3, 4))
				var in, leaves []ten
				tolerance := 0.0
				for i, d := range c.types {
					in = append(in, tensortest.Normal(s, r, dtype.Float64, c.shapes[i]...).To(d))
					if tolerance = max(tolerance, tensortest.Tolerance(d)); d.IsFloat() {
						leaves = append(leaves, in[i].RequireGrad())
					}
				}
				got, want := withDerivatives(t, tensor.Fuse(c.f)(in...), leaves), withDerivatives(t, c.f(in...), leaves)
				for i := range want {
					if got[i].DType() != want[i].DType() {
						t.Errorf("result %d is %s, want %s", i, got[i].DType(), want[i].DType())
					}
					tensortest.Same(t, fmt.Sprint("result ", i), got[i], want[i], tolerance)
				}
			})
		})
	}
}

// withDerivatives returns y, and for each leaf a gradient, the same again as recorded, and a second derivative.
func withDerivatives(t *testing.T, y ten, leaves []ten) []ten {
	results := []ten{y}
	if !y.DType().IsFloat() {
		return results
	}
	derive := func(of ten, how tensor.BackwardOption) (total ten) {
		grads, err := tensor.Grad(of, leaves, how)
		tensortest.Must(t, err)
		total = of.MulScalar(0)
		for i, g := range grads {
			if g == nil {
				g = tensor.ZerosLike(leaves[i])
			}
			results, total = append(results, g), total.Add(weighted(g))
		}
		return total
	}
	derive(weighted(y), tensor.RetainGraph())
	derive(derive(weighted(y), tensor.CreateGraph()), tensor.RetainGraph())
	return results
}

func TestFuseReadsWhatItCapturesAtEachCall(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, weight, shift := tensor.FromSlice(s, []float64{1, 2}), tensor.FromSlice(s, []float64{3, 4}).RequireGrad(), 0.0
		f := tensor.Fuse(func(x ...ten) ten { return x[0].Mul(weight.MulScalar(2)).Mul(weight).AddScalar(shift) })
		tensortest.Values(t, "the first call", f(x), []float64{18, 64}, 0)
		shift = 0.5
		y := f(x)
		x.ZeroInPlace()
		tensortest.Values(t, "the second call", y, []float64{18.5, 64.5}, 0)
		tensortest.Must(t, y.Sum().Backward())
		tensortest.Values(t, "the captured tensor's gradient", weight.Grad(), []float64{12, 32}, 0)
		if same := tensor.Fuse(func(...ten) ten { return x })(weight); same.SharesStorage(x) {
			t.Error("a captured tensor was returned as it is")
		}
	})
}

func TestWhatFuseReadsOnlyDetachedGetsNoGradient(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, y := tensortest.Leaf(s, 2), tensortest.Leaf(s, 3)
		tensortest.Must(t, tensor.Fuse(func(x ...ten) ten { return x[0].Mul(x[1].Exp().Detach()) })(x, y).Backward())
		tensortest.Near(t, "the attached input's gradient", x.Grad(), math.Exp(3))
		tensortest.Equal(t, "the detached input's", y.Grad(), nil)
		constant := tensor.Fuse(func(x ...ten) (y ten) {
			s.NoGrad(func() { y = x[0].Square() })
			return y
		})(x)
		tensortest.Equal(t, "whether a result from NoGrad tracks a gradient", constant.RequiresGrad(), false)
	})
}

func TestAFusedFunctionAtItsLimitsHasDerivativesOfAnyOrder(t *testing.T) {
	chain := func(op func(x, y ten) ten) tensorOp {
		return func(x ...ten) ten {
			y := x[0]
			for range 128 {
				y = op(y, x[1])
			}
			return y
		}
	}
	mixed := func(x ...ten) ten {
		y := x[0].To(dtype.Float64)
		for i, u := range x[1:] {
			y = tensor.Where(u.Gt(x[i]), y.Mul(u).MulScalar(0.7), y.Add(u.Sign()).Add(u.Detach().To(dtype.Int32))).Sin()
		}
		return y
	}
	for name, c := range map[string]struct {
		inputs, order int
		of            dtype.DType
		f             tensorOp
	}{
		"a product":             {15, 4, dtype.Float64, productOfAll},
		"masks and casts":       {15, 3, dtype.Float32, mixed},
		"a chain of GELUs":      {2, 3, dtype.Float64, chain(func(x, y ten) ten { return x.GELUTanh().Add(y) })},
		"a chain of powers":     {2, 3, dtype.Float64, chain(func(x, y ten) ten { return y.Pow(x).Tanh() })},
		"a chain of logarithms": {2, 3, dtype.Float64, chain(func(x, y ten) ten { return x.Log2().Add(y) })},
	} {
		t.Run(name, func(t *testing.T) {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				var x []ten
				for i := range c.inputs {
					row := tensortest.Vector(s, 1+0.1*math.Sin(float64(i)), 1.1, 1.05).To(c.of)
					x = append(x, row.Slice(0, 0, 3-i%2*2).Clone().RequireGrad()) // every other one is broadcast
				}
				highest := func(y ten) ten {
					for range c.order {
						grads, err := tensor.Grad(weighted(y), x, tensor.CreateGraph())
						tensortest.Must(t, err)
						y = tensor.Cat(0, slices.DeleteFunc(grads, func(g ten) bool { return g == nil })...)
					}
					return y
				}
				tensortest.Same(t, "the derivative", highest(tensor.Fuse(c.f)(x...)), highest(c.f(x...)), 100*tensortest.Tolerance(c.of))
			})
		})
	}
}

func productOfAll(x ...ten) ten {
	y := x[0]
	for _, factor := range x[1:] {
		y = y.Mul(factor)
	}
	return y
}

func TestFusedProductMakesNoTemporary(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const n, size = 1 << 12, 4 << 12
		var x []ten
		for i := range 6 {
			x = append(x, tensor.Full(s, dtype.Float32, float64(i+1), n).RequireGrad())
		}
		seed := tensor.Ones(s, dtype.Float32, n)
		grew := func(step func()) int64 {
			s.ResetPeak()
			before := s.Stats().InUseBytes
			step()
			return s.Stats().PeakBytes - before
		}
		var y ten
		if bytes := grew(func() { y = tensor.Fuse(productOfAll)(x...) }); bytes != size {
			t.Errorf("the forward took %d bytes, want %d for its result", bytes, size)
		}
		if bytes := grew(func() { tensortest.Must(t, y.Backward(tensor.Seed(seed))) }); bytes != 6*size {
			t.Errorf("the backward took %d bytes, want %d for the gradients", bytes, 6*size)
		}
		for i, leaf := range x {
			tensortest.Values(t, "a gradient", leaf.Grad(), slices.Repeat([]float64{720 / float64(i+1)}, n), 0)
		}
		if bytes := grew(func() { tensor.Fuse(productOfAll)(seed.Donate(), x[1].Detach()) }); bytes != 0 {
			t.Errorf("with a donated operand it took %d bytes", bytes)
		}
	})
}

func TestFuseLimits(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		var x []ten
		for range 16 {
			x = append(x, tensor.Ones(s, dtype.Float32, 2).RequireGrad())
		}
		repeated := func(n int, op func(ten) ten) func() ten {
			return func() ten {
				return tensor.Fuse(func(x ...ten) ten {
					for range n {
						x[0] = op(x[0])
					}
					return x[0]
				})(x[0])
			}
		}
		plusOne := func(x ten) ten { return x.AddScalar(1) }
		for _, c := range []struct{ most, tooMany func() ten }{
			{func() ten { return tensor.Fuse(productOfAll)(x[:15]...) }, func() ten { return tensor.Fuse(productOfAll)(x...) }},
			{repeated(64, plusOne), repeated(65, plusOne)},
			{repeated(256, ten.Neg), repeated(257, ten.Neg)},
		} {
			x[0].ZeroGrad()
			tensortest.Must(t, c.most().Sum().Backward())
			tensortest.Values(t, "the gradient at the limit", x[0].Grad(), []float64{1, 1}, 0)
			_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { c.tooMany() })
		}
	})
}

func TestFuseRefusesMisuse(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, longer, gone := tensor.Ones(s, dtype.Float32, 2), tensor.Ones(s, dtype.Float32, 3), tensor.Ones(s, dtype.Float32, 2)
		gone.Release()
		var escaped ten
		tensor.Fuse(func(x ...ten) ten { escaped = x[0]; return x[0] })(x)
		for _, c := range []struct {
			kind error
			f    tensorOp
		}{
			{tensor.ErrArgument, func(in ...ten) ten { return in[0].Sum() }},
			{tensor.ErrArgument, func(in ...ten) ten { return in[0].View(1, 2) }},
			{tensor.ErrArgument, func(in ...ten) ten { return in[0].ExpInPlace() }},
			{tensor.ErrArgument, func(in ...ten) ten { return x.AddInPlace(in[0]) }},
			{tensor.ErrArgument, func(in ...ten) ten { return in[0].MulScalar(tensor.Item[float64](in[0])) }},
			{tensor.ErrArgument, func(in ...ten) ten { return in[0].Add(escaped) }},
			{tensor.ErrArgument, func(in ...ten) ten { return in[0].Add(nil) }},
			{tensor.ErrArgument, func(in ...ten) ten { defer x.ZeroInPlace(); return in[0].Exp() }},
			{tensor.ErrArgument, func(...ten) ten { return nil }},
			{tensor.ErrArgument, nil},
			{tensor.ErrShape, func(in ...ten) ten { return in[0].Add(longer) }},
			{tensor.ErrDType, func(in ...ten) ten { return tensor.Where(in[0], in[0], in[0]) }},
			{tensor.ErrReleased, func(in ...ten) ten { return in[0].Add(gone) }},
		} {
			_ = tensortest.Refused(t, s, c.kind, func() { tensor.Fuse(c.f)(x) })
		}
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { escaped.Exp() })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { tensor.Fuse(productOfAll)() })
	})
}
