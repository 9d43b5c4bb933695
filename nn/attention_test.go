package nn_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// adapter adds a product of low rank to a layer, as LoRA does.
type adapter struct{ Base, Down, Up *nn.Linear }

func (a *adapter) Forward(x *tensor.Tensor) *tensor.Tensor {
	return a.Base.Forward(x).Add(a.Up.Forward(a.Down.Forward(x)))
}

func adapt(s *tensor.Scope, g *tensor.Generator, base *nn.Linear) *adapter {
	shape := base.Weight.Shape()
	return &adapter{base, nn.NewLinear(s, g, shape[1], 2, double), nn.NewLinear(s, g, 2, shape[0], double)}
}

// asHeads maps [batch, positions, features] to [batch, heads, positions, 4].
func asHeads(x *tensor.Tensor) *tensor.Tensor {
	return x.Reshape(x.Size(0), x.Size(1), -1, 4).Transpose(1, 2)
}

func merged(x *tensor.Tensor) *tensor.Tensor { return x.Transpose(1, 2).Flatten(2, 3) }

func TestAnyProjectionOfAttentionCanBeWrapped(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		a := kept(t, nn.NewAttention(s, g, 16, 4, 2, newRoPE(t, s, 8), double, nn.Bias(true)))
		x := tensor.Randn(s, g, dtype.Float64, 2, 5, 16)
		before, parts := a.Forward(x), a.QKV.Split(s, 16, 8, 8)
		a.QKV, a.QKVLayer = nil, nn.Concat{parts[0], parts[1], parts[2]}
		tensortest.Same(t, "the split projection", a.Forward(x), before, 1e-12)

		q, v := adapt(s, g, parts[0]), adapt(s, g, parts[2])
		a.QKVLayer, a.OutLayer = nn.Concat{q, parts[1], v}, adapt(s, g, a.Out)
		samePass(t, kept(t, a), x, a.Forward, func(x *tensor.Tensor) *tensor.Tensor {
			turn := func(l nn.Layer) *tensor.Tensor { return a.RoPE.Forward(asHeads(l.Forward(x))) }
			return a.OutLayer.Forward(merged(tensor.Attention(turn(q), turn(parts[1]), asHeads(v.Forward(x)), tensor.Causal())))
		})
		if !slices.ContainsFunc(nn.NamedParams(a), func(p nn.NamedParam) bool { return p.Name == "out.weight" }) {
			t.Error("a wrapped projection lost its name")
		}
	})
}

func TestAttentionDoesNotWriteToWhatALayerReturns(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Randn(s, tensor.NewGenerator(1), dtype.Float64, 1, 3, 12)
		before := x.Clone()
		(&nn.Attention{QKVLayer: nn.Sequential{}, OutLayer: nn.Sequential{}, Heads: 1, KVHeads: 1, RoPE: newRoPE(t, s, 3)}).Forward(x)
		tensortest.Same(t, "the input", x, before, 0)
	})
}

func TestNormsComeBeforeRoPEWhichMayBePartial(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(2)
		for _, normed := range []bool{false, true} {
			rope := nn.NewScaledRoPE(s, 8, []float64{0.7}, 1.5, double)
			t.Cleanup(rope.Release)
			a, norm := nn.NewAttention(s, g, 8, 2, 1, rope, double), [2]nn.Layer{nn.Sequential{}, nn.Sequential{}}
			if rope.Partial = true; normed {
				norm = [2]nn.Layer{nn.NewLayerNorm(s, 4, 1e-5, double, nn.Init(nn.Normal(g, 1))), nn.NewRMSNorm(s, 4, 1e-5, double)}
				a.QNorm, a.KNorm = norm[0], norm[1]
			}
			a.Bidirectional, a.Options = true, []tensor.AttentionOption{tensor.SlidingWindow(2)}
			angles := tensor.Arange(s, dtype.Float64, 0, 5, 1).MulScalar(0.7).Unsqueeze(1)
			turn := func(x *tensor.Tensor) *tensor.Tensor {
				return tensor.Cat(3, x.Slice(3, 0, 2).RoPE(angles.Cos(), angles.Sin()).MulScalar(1.5), x.Slice(3, 2, 4))
			}
			samePass(t, kept(t, a), tensor.Randn(s, g, dtype.Float64, 2, 5, 8), a.Forward, func(x *tensor.Tensor) *tensor.Tensor {
				h := asHeads(a.QKV.Forward(x)).Split(1, 2, 1, 1)
				return a.Out.Forward(merged(tensor.Attention(turn(norm[0].Forward(h[0])), turn(norm[1].Forward(h[1])), h[2], a.Options...)))
			})
		}
	})
}

func TestPackedAndPaddedSequencesEqualSeparateOnes(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g, lengths := tensor.NewGenerator(3), []int{4, 1, 3}
		a := kept(t, nn.NewAttention(s, g, 8, 2, 1, newRoPE(t, s, 4), double))
		x := tensor.Randn(s, g, dtype.Float64, 1, 8, 8)
		pass := nn.AttentionPass{Positions: nn.PackedPositions(s, lengths), Options: []tensor.AttentionOption{tensor.Packed(lengths)}}
		samePass(t, a, x, func(x *tensor.Tensor) *tensor.Tensor { return a.Apply(x, pass) }, func(x *tensor.Tensor) *tensor.Tensor {
			each := x.Split(1, lengths...)
			return tensor.Cat(1, a.Forward(each[0]), a.Forward(each[1]), a.Forward(each[2]))
		})

		// Padding on the left, as for generation: the second row has two tokens.
		rows, positions := x.View(2, 4, 8), tensor.FromSlice(s, []int{0, 1, 2, 3, 0, 0, 0, 1}, 2, 4)
		mask := tensor.FromSlice(s, []bool{true, true, true, true, false, false, true, true}, 2, 1, 1, 4)
		y := a.Apply(rows, nn.AttentionPass{Positions: positions, Options: []tensor.AttentionOption{tensor.AttentionMask(mask)}})
		tensortest.Same(t, "the short row", y.Slice(0, 1, 2).Slice(1, 2, 4), a.Forward(x.Slice(1, 6, 8)), 1e-12)
		tensortest.Values(t, "its padding", y.Select(0, 1).Slice(0, 0, 2), make([]float64, 16), 0)
	})
}

func TestAttentionDropsWeightsOnlyInTraining(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(4)
		a, x := kept(t, nn.NewAttention(s, g, 8, 2, 2, nil, double)), tensor.Randn(s, g, dtype.Float64, 2, 5, 8)
		whole, h := a.Forward(x), asHeads(a.QKV.Forward(x)).Chunk(1, 3)
		a.Dropout = nn.NewDropout(tensor.NewGenerator(5), 0.5)
		tensortest.Same(t, "evaluation", nn.Predict(a, x), whole, 1e-12)
		dropped := tensor.Attention(h[0], h[1], h[2], tensor.Causal(), tensor.AttentionDropout(0.5, tensor.NewGenerator(5)))
		tensortest.Same(t, "training", a.Forward(x), a.Out.Forward(merged(dropped)), 1e-12)
	})
}

func TestAUsersAttentionCanUseTheCache(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, cache := tensor.Randn(s, tensor.NewGenerator(6), dtype.Float64, 2, 3, 6, 4), nn.NewKVCache(s, dtype.Float64, 2, 3, 6, 4)
		attend := func(x *tensor.Tensor, cache *nn.KVCache) *tensor.Tensor {
			k, v := cache.Append(x.Sin(), x.Cos())
			return tensor.Attention(x, k, v, tensor.Causal(), tensor.SlidingWindow(3))
		}
		first := attend(x.Slice(2, 0, 4), cache)
		attend(x.Slice(2, 0, 2), cache)
		cache.Truncate(4)
		tensortest.Same(t, "the pieces", tensor.Cat(2, first, attend(x.Slice(2, 4, 6), cache)), attend(x, nil), 1e-12)
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { cache.Append(x, x) })
		_ = tensortest.Refused(t, s, tensor.ErrIndex, func() { cache.Truncate(7) })
		cache.Truncate(0)
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { cache.Append(x, x.Slice(1, 0, 1)) })
		tensortest.Equal(t, "the length", cache.Len(), 0)
	})
}

func TestCrossAttentionEqualsPlainOps(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(7)
		a := kept(t, nn.NewCrossAttention(s, g, 8, 6, 2, 1, double, nn.Bias(true)))
		source := func(x *tensor.Tensor) *tensor.Tensor { return x.Slice(1, 0, 3).Slice(2, 0, 6).Tanh() }
		padding := tensor.FromSlice(s, []bool{false, false, false, false, false, true}, 2, 1, 1, 3)
		samePass(t, a, tensor.Randn(s, g, dtype.Float64, 2, 5, 8),
			func(x *tensor.Tensor) *tensor.Tensor { return a.Forward(x, source(x), tensor.KeyLengths([]int{3, 2})) },
			func(x *tensor.Tensor) *tensor.Tensor {
				kv := asHeads(a.KV.Forward(source(x))).Chunk(1, 2)
				scores := asHeads(a.Q.Forward(x)).MatMul(kv[0].T()).DivScalar(2)
				return a.Out.Forward(merged(scores.MaskedFill(padding, math.Inf(-1)).Softmax(-1).MatMul(kv[1])))
			})
	})
}

func TestSwiGLUsPartsCanBeReplaced(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(8)
		m := nn.NewSwiGLU(s, g, 6, 10, double)
		m.GateUpLayer, m.DownLayer, m.Activation = adapt(s, g, m.GateUp), adapt(s, g, m.Down), nn.GELU{}
		samePass(t, kept(t, m), tensor.Randn(s, g, dtype.Float64, 3, 6), m.Forward, func(x *tensor.Tensor) *tensor.Tensor {
			halves := m.GateUpLayer.Forward(x).Chunk(1, 2)
			return m.DownLayer.Forward(halves[0].GELU().Mul(halves[1]))
		})
	})
}

func TestMisuseOfOpenLayers(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		g, x := tensor.NewGenerator(9), tensor.Zeros(s, dtype.Float64, 2, 3, 8)
		sound := kept(t, nn.NewAttention(s, g, 8, 2, 1, newRoPE(t, s, 3), double))
		narrow := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Slice(-1, 0, 3) })
		for i, c := range []struct {
			kind  error
			spoil func(a *nn.Attention, pass *nn.AttentionPass)
		}{
			{tensor.ErrArgument, func(a *nn.Attention, _ *nn.AttentionPass) { a.Out = nil }},
			{tensor.ErrShape, func(a *nn.Attention, _ *nn.AttentionPass) { a.QKVLayer = narrow }},
			{tensor.ErrShape, func(a *nn.Attention, _ *nn.AttentionPass) { a.KNorm = narrow }},
			{tensor.ErrShape, func(a *nn.Attention, _ *nn.AttentionPass) { a.OutLayer = nn.Func((*tensor.Tensor).T) }},
			{tensor.ErrShape, func(a *nn.Attention, _ *nn.AttentionPass) { a.KVHeads = 0 }},
			{tensor.ErrArgument, func(a *nn.Attention, _ *nn.AttentionPass) { a.QNorm = (*nn.RMSNorm)(nil) }},
			{tensor.ErrArgument, func(a *nn.Attention, _ *nn.AttentionPass) { a.QKVLayer = nn.Concat{} }},
			{tensor.ErrDType, func(_ *nn.Attention, p *nn.AttentionPass) { p.Cache = nn.NewKVCache(s, dtype.Float32, 2, 1, 3, 4) }},
			{tensor.ErrArgument, func(a *nn.Attention, _ *nn.AttentionPass) {
				a.Attend = func(_, _, _ *tensor.Tensor) *tensor.Tensor { return nil }
			}},
			{tensor.ErrShape, func(a *nn.Attention, _ *nn.AttentionPass) { // without the check, Out would take this
				a.Attend = func(q, _, _ *tensor.Tensor) *tensor.Tensor { return q.Transpose(0, 2) }
			}},
			{tensor.ErrShape, func(_ *nn.Attention, p *nn.AttentionPass) { p.Positions = nn.PackedPositions(s, []int{1}) }},
			{tensor.ErrIndex, func(_ *nn.Attention, p *nn.AttentionPass) { p.Positions = tensor.FromSlice(s, []int{0, 1, 3}) }},
			{tensor.ErrArgument, func(a *nn.Attention, p *nn.AttentionPass) {
				a.Attend, p.Options = func(q, _, _ *tensor.Tensor) *tensor.Tensor { return q }, []tensor.AttentionOption{tensor.Scale(1)}
			}},
		} {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				a, pass := *sound, nn.AttentionPass{Cache: sound.NewCache(s, 2, 3)}
				c.spoil(&a, &pass)
				_ = tensortest.Refused(t, s, c.kind, func() { a.Apply(x, pass) })
				tensortest.Equal(t, "the cache's length", pass.Cache.Len(), 0)
			})
		}
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { new(nn.Attention).NewCache(s, 1, 1) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { (&nn.SwiGLU{GateUpLayer: narrow}).Forward(x) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { sound.QKV.Split(s, 8, 4) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.PackedPositions(s, []int{2, -1}) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.NewScaledRoPE(s, 4, []float64{1}, math.NaN()) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { nn.NewCrossAttention(s, g, 8, 0, 2, 1) })
	})
}
