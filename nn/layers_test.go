package nn_test

import (
	"math"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

var double = nn.DType(dtype.Float64)

// kept releases a layer's Params when the test ends.
func kept[L any](t *testing.T, layer L) L {
	for _, p := range nn.Params(layer) {
		t.Cleanup(p.Release)
	}
	return layer
}

// newRoPE returns tables for heads of 4 elements.
func newRoPE(t *testing.T, s *tensor.Scope, positions int) *nn.RoPE {
	rope := nn.NewRoPE(s, positions, nn.RoPEFrequencies(4, 100), double)
	t.Cleanup(rope.Release)
	return rope
}

// samePass checks that two ways to compute from x agree, in value and in the gradients of x and of the layer.
func samePass(t *testing.T, layer any, x *tensor.Tensor, fused, plain func(x *tensor.Tensor) *tensor.Tensor) {
	t.Helper()
	results := func(forward func(*tensor.Tensor) *tensor.Tensor) []*tensor.Tensor {
		leaf := x.Clone().RequireGrad()
		y := forward(leaf)
		tensortest.Must(t, y.Sin().Sum().Backward())
		all := []*tensor.Tensor{y, leaf.Grad()}
		for _, p := range nn.Params(layer) {
			all = append(all, p.Grad(x.Scope()).Clone())
			p.ZeroGrad()
		}
		return all
	}
	want := results(plain)
	for i, got := range results(fused) {
		tensortest.Same(t, "a result", got, want[i], 1e-9)
	}
}

func TestAttentionEqualsPlainOps(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		a := kept(t, nn.NewAttention(s, g, 16, 4, 2, newRoPE(t, s, 8), double, nn.Bias(true)))
		x := tensor.Randn(s, g, dtype.Float64, 2, 5, 16)
		samePass(t, a, x, a.Forward, func(x *tensor.Tensor) *tensor.Tensor {
			heads := a.QKV.Forward(x).Chunk(-1, 8)
			var mixed []*tensor.Tensor
			for h, q := range heads[:4] {
				scores := a.RoPE.Forward(q).MatMul(a.RoPE.Forward(heads[4+h/2]).T()).DivScalar(2)
				weights := scores.MaskedFill(tensor.Ones(s, dtype.Bool, 5, 5).Triu(1), math.Inf(-1)).Softmax(-1)
				mixed = append(mixed, weights.MatMul(heads[6+h/2]))
			}
			return a.Out.Forward(tensor.Cat(-1, mixed...))
		})

		s.NoGrad(func() {
			cache := a.NewCache(s, 2, 5)
			first := a.Extend(x.Slice(1, 0, 3), cache)
			_ = tensortest.Refused(t, s, tensor.ErrShape, func() { a.Extend(x.Slice(1, 0, 3), cache) })
			_ = tensortest.Refused(t, s, tensor.ErrShape, func() { a.Extend(x.Slice(0, 0, 1).Slice(1, 0, 1), cache) })
			pieces := tensor.Cat(1, first, a.Extend(x.Slice(1, 3, 4), cache), a.Extend(x.Slice(1, 4, 5), cache))
			tensortest.Same(t, "attention through the cache", pieces, a.Forward(x), 1e-9)
		})
	})
}

func TestSwiGLUAndLossesEqualPlainOps(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(2)
		m, x := kept(t, nn.NewSwiGLU(s, g, 6, 10, double)), tensor.Randn(s, g, dtype.Float64, 3, 6)
		samePass(t, m, x, m.Forward, func(x *tensor.Tensor) *tensor.Tensor {
			w := s.Use(m.GateUp.Weight).Chunk(0, 2)
			return x.Linear(w[0], nil).SiLU().Mul(x.Linear(w[1], nil)).Linear(s.Use(m.Down.Weight), nil)
		})
		output, target := kept(t, nn.NewLinear(s, g, 6, 4, double)), tensor.FromSlice(s, []int{3, -100, 0})
		samePass(t, output, x,
			func(x *tensor.Tensor) *tensor.Tensor { return nn.LinearCrossEntropy(output, x, target) },
			func(x *tensor.Tensor) *tensor.Tensor { return nn.CrossEntropy(output.Forward(x).Donate(), target) })
	})
}

func TestRoPETables(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		cos, sin := newRoPE(t, s, 4).Tables(s, 3, 1)
		tensortest.Values(t, "cos", cos, []float64{math.Cos(3), math.Cos(0.3)}, 1e-12)
		tensortest.Values(t, "sin", sin, []float64{math.Sin(3), math.Sin(0.3)}, 1e-12)
	})
}

func TestFirstValues(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(3)
		usual, given := kept(t, nn.NewLinear(s, g, 100, 400)), kept(t, nn.NewLinear(s, nil, 100, 400, nn.Init(nn.Normal(g, 3))))
		if peak, weights := s.Stats().PeakBytes, int64(2*101*400*4); peak > weights+weights/10 {
			t.Errorf("making %d bytes of weights took %d", weights, peak)
		}
		norm := kept(t, nn.NewLayerNorm(s, 5, 1e-5))
		for p, rms := range map[*tensor.Param]float64{
			usual.Weight: 0.1 / math.Sqrt(3), usual.Bias: 0.1 / math.Sqrt(3), given.Weight: 3, given.Bias: 0,
			kept(t, nn.NewEmbedding(s, g, 100, 100)).Weight: 1, norm.Weight: 1, norm.Bias: 0,
		} {
			if got := math.Sqrt(tensor.Item[float64](p.Value(s).Square().Mean())); math.Abs(got-rms) > rms/10 {
				t.Errorf("a Param of shape %v has root mean square %v, want %v", p.Shape(), got, rms)
			}
		}
	})
}

func TestMisuse(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		g := tensor.NewGenerator(4)
		a := kept(t, nn.NewAttention(s, g, 8, 2, 1, newRoPE(t, s, 3), double))
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.NewLinear(s, g, 0, 3) })
		_ = tensortest.Refused(t, s, tensor.ErrDType, func() { nn.NewLinear(s, g, 2, 3, nn.DType(dtype.Int32)) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.NewLinear(s, nil, 2, 3) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.NewAttention(s, g, 12, 4, 3, nil) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.RoPEFrequencies(3, 100) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { a.Forward(tensor.Zeros(s, dtype.Float64, 2, 8)) })
		_ = tensortest.Refused(t, s, tensor.ErrIndex, func() { a.Forward(tensor.Zeros(s, dtype.Float64, 1, 4, 8)) })
	})
}
