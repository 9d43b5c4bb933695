package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// attentionCase is a choice of options, each of which is left out at its zero value.
type attentionCase struct {
	causal             bool
	window             int
	softCap, dropout   float64
	keyLengths, packed []int
	mask, bias         ten
}

func (c attentionCase) fused(q, k, v ten, g *tensor.Generator) ten {
	opts := []tensor.AttentionOption{
		tensor.KeyLengths(c.keyLengths), tensor.Packed(c.packed), tensor.AttentionMask(c.mask), tensor.AttentionBias(c.bias),
		tensor.AttentionDropout(c.dropout, g),
	}
	if c.causal {
		opts = append(opts, tensor.Causal())
	}
	if c.window > 0 {
		opts = append(opts, tensor.SlidingWindow(c.window))
	}
	if c.softCap > 0 {
		opts = append(opts, tensor.SoftCap(c.softCap))
	}
	return tensor.Attention(q, k, v, opts...)
}

func (c attentionCase) plain(q, k, v ten, g *tensor.Generator) ten {
	s, queries, keys := q.Scope(), q.Size(2), k.Size(2)
	share := func(t ten) ten { return t.Unsqueeze(2).Expand(-1, -1, q.Size(1)/t.Size(1), -1, -1).Flatten(1, 2) }
	scores := q.MatMul(share(k).T()).DivScalar(math.Sqrt(float64(q.Size(3))))
	if c.softCap > 0 {
		scores = scores.DivScalar(c.softCap).Tanh().MulScalar(c.softCap)
	}
	if c.bias != nil {
		scores = scores.Add(c.bias.To(q.DType()))
	}
	var sequence []int
	for i, length := range c.packed {
		for range length {
			sequence = append(sequence, i)
		}
	}
	weights := scores.Exp().Mul(tabulate(s, q.Size(0)*queries, keys, func(row, key int) float64 {
		ahead := key - (keys - queries + row%queries)
		return indicator((!c.causal || ahead <= 0) && (c.window == 0 || max(ahead, -ahead) < c.window) &&
			(c.keyLengths == nil || key < c.keyLengths[row/queries]) && (c.packed == nil || sequence[row] == sequence[key]))
	}).View(-1, 1, queries, keys).To(q.DType()))
	if c.mask != nil {
		weights = weights.Mul(c.mask)
	}
	sums := weights.SumKeepDim(-1)
	if weights = weights.Div(sums.Add(sums.EqScalar(0))); c.dropout > 0 {
		weights = weights.Dropout(c.dropout, g)
	}
	return weights.MatMul(share(v))
}

// drawOverScores returns a tensor of any rank and strides that broadcasts to shape.
func drawOverScores(s *tensor.Scope, r *rand.Rand, d dtype.DType, shape ...int) ten {
	shape = shape[r.IntN(len(shape)+1)/2*r.IntN(3):]
	for i := range shape {
		if r.IntN(3) == 0 {
			shape[i] = 1
		}
	}
	if n := len(shape); n >= 2 && r.IntN(3) == 0 {
		shape[n-1], shape[n-2] = shape[n-2], shape[n-1]
		return tensortest.Normal(s, r, d, shape...).T()
	}
	return tensortest.Normal(s, r, d, shape...)
}

func TestAttentionWithAnyOptionsEqualsPlainOps(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for seed := range uint64(60) {
			tensortest.Must(t, s.Do(func() error {
				r, d := rand.New(rand.NewPCG(seed, 1)), []dtype.DType{dtype.Float64, dtype.Float32}[seed%2]
				sometimes := func() bool { return r.IntN(3) == 0 }
				batch, keys := 1+r.IntN(2), 1+r.IntN(24)
				x := tensortest.Normal(s, r, d, batch, keys, 8, 16).RequireGrad()
				heads, leaves, c := splitHeads(x), []ten{x}, attentionCase{causal: sometimes()}
				switch cut := r.IntN(keys); {
				case batch == 1 && !sometimes():
					c.packed = []int{cut, 0, keys - cut}
				case sometimes():
					heads[0] = heads[0].Slice(2, cut, keys)
					fallthrough
				case sometimes():
					c.keyLengths = []int{r.IntN(keys + 1), keys}[:batch]
				}
				if sometimes() {
					c.window = 1 + r.IntN(keys+2)
				}
				if sometimes() {
					c.softCap = 0.5 + r.Float64()
				}
				if sometimes() {
					c.dropout = []float64{0.1, 0.6, 1}[r.IntN(3)]
				}
				if sometimes() {
					c.mask = drawOverScores(s, r, d, batch, 4, heads[0].Size(2), keys).GtScalar(-0.5)
				}
				if r.IntN(2) == 0 {
					leaves = append(leaves, drawOverScores(s, r, d, batch, 4, heads[0].Size(2), keys).Detach().Clone().RequireGrad())
					if c.bias = leaves[1]; c.bias.Dim() >= 2 && sometimes() {
						c.bias = c.bias.To(dtype.Float64).T().Contiguous().T()
					}
				}
				fused, plain := tensor.NewGenerator(seed), tensor.NewGenerator(seed)
				results := func(y ten) []ten {
					grads, err := tensor.Grad(weighted(y), leaves, tensor.RetainGraph())
					tensortest.Must(t, err)
					return append(grads, y)
				}
				want := results(c.plain(heads[0], heads[1], heads[2], plain))
				for i, got := range results(c.fused(heads[0], heads[1], heads[2], fused)) {
					tensortest.Same(t, fmt.Sprint("result ", i, " of seed ", seed), got, want[i], tensortest.Tolerance(d))
				}
				tensortest.Equal(t, "the generator", fused.State(), plain.State())
				return nil
			}))
		}
	})
}

func TestAttentionKeepsAMaskAndABiasThatAreOverwritten(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		r := rand.New(rand.NewPCG(5, 6))
		x, table := tensortest.Normal(s, r, dtype.Float64, 1, 2, 9, 4).RequireGrad(), tensortest.Normal(s, r, dtype.Float64, 9, 9).RequireGrad()
		run := func(overwrite bool) []ten {
			c := attentionCase{mask: table.T().GtScalar(-1), bias: table.Clone()}
			y := c.fused(x, x, x, nil)
			if overwrite {
				c.mask.ZeroInPlace()
				c.bias.MulScalarInPlace(3)
			}
			return gradientsOf(t, y, x, table)
		}
		want := run(false)
		for i, got := range run(true) {
			tensortest.Same(t, fmt.Sprint("result ", i), got, want[i], 1e-12)
		}
	})
}

func TestAttentionWithEveryOptionStoresNoScores(t *testing.T) {
	testenv.Cores(t, 2)
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const positions = 4096
		x, bias := tensor.Ones(s, dtype.Float32, 1, 1, positions, 4).RequireGrad(), tensor.Zeros(s, dtype.Float32, positions).RequireGrad()
		c := attentionCase{window: 4, softCap: 5, dropout: 0.1, packed: []int{96, positions - 96}, mask: bias.EqScalar(0), bias: bias}
		tensortest.Must(t, c.fused(x, x, x, tensor.NewGenerator(1)).Sum().Backward())
		if peak := s.Stats().PeakBytes; peak > positions*positions/4 {
			t.Errorf("it took %d bytes", peak)
		}
	})
}

func TestAttentionRefusesBadOptions(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		type options = []tensor.AttentionOption
		x, mask, g := tensor.Ones(s, dtype.Float32, 1, 2, 5, 4), tensor.Ones(s, dtype.Bool, 5, 5), tensor.NewGenerator(1)
		released := mask.Clone()
		released.Release()
		for _, c := range []struct {
			kind error
			says string
			opts options
		}{
			{tensor.ErrArgument, "soft cap", options{tensor.SoftCap(0)}},
			{tensor.ErrArgument, "soft cap", options{tensor.SoftCap(math.NaN())}},
			{tensor.ErrArgument, "soft cap", options{tensor.SoftCap(math.Inf(1))}},
			{tensor.ErrArgument, "window", options{tensor.SlidingWindow(0)}},
			{tensor.ErrArgument, "probability", options{tensor.AttentionDropout(1.5, g)}},
			{tensor.ErrArgument, "generator", options{tensor.AttentionDropout(0.5, nil)}},
			{tensor.ErrShape, "2 lengths for a batch of 1", options{tensor.KeyLengths([]int{1, 2})}},
			{tensor.ErrShape, "length of 6", options{tensor.KeyLengths([]int{6})}},
			{tensor.ErrShape, "add up to 4", options{tensor.Packed([]int{1, 3})}},
			{tensor.ErrShape, "length of -1", options{tensor.Packed([]int{-1, 6})}},
			{tensor.ErrShape, "sequence 1", options{tensor.Packed([]int{1, math.MaxInt})}},
			{tensor.ErrArgument, "combined", options{tensor.Packed([]int{5}), tensor.KeyLengths([]int{5})}},
			{tensor.ErrShape, "broadcast", options{tensor.AttentionMask(mask.Slice(1, 0, 4))}},
			{tensor.ErrShape, "broadcast", options{tensor.AttentionBias(x)}},
			{tensor.ErrDType, "must be bool", options{tensor.AttentionMask(mask.To(dtype.Int64))}},
			{tensor.ErrDType, "must be a float", options{tensor.AttentionBias(mask)}},
			{tensor.ErrArgument, "2 times", options{tensor.AttentionMask(mask), tensor.AttentionMask(mask)}},
			{tensor.ErrReleased, "released", options{tensor.AttentionMask(released)}},
		} {
			opts := append(options{tensor.AttentionDropout(0.5, g)}, c.opts...)
			err := tensortest.Refused(t, s, c.kind, func() { tensor.Attention(x, x, x, opts...) })
			if text := fmt.Sprint(err); !strings.Contains(text, c.says) || !strings.Contains(text, "op_attention_test.go") {
				t.Errorf("want %q and the line in: %v", c.says, err)
			}
		}
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { tensor.Attention(x.Slice(2, 0, 3), x, x, tensor.Packed([]int{5})) })
		tensortest.Equal(t, "the numbers that refused calls drew", g.State().Offset, 0)
	})
}
