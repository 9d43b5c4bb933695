package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// fusedCase is a fused op, and the same maths from plain ops.
type fusedCase struct {
	name         string
	shapes       [][]int
	fused, plain func(x []*tensor.Tensor) *tensor.Tensor
	once         bool
}

func plainNorm(x *tensor.Tensor, centred bool) *tensor.Tensor {
	if centred {
		x = x.Sub(x.MeanKeepDim(-1))
	}
	return x.Mul(x.Square().MeanKeepDim(-1).AddScalar(1e-3).Rsqrt())
}

func ropeTables(x *tensor.Tensor) (cos, sin *tensor.Tensor) {
	angles := tt.Normal(x.Scope(), rand.New(rand.NewPCG(1, 1)), dtype.Float64, x.Size(-2), x.Size(-1)/2)
	return angles.Cos(), angles.Sin()
}

func plainRoPE(x *tensor.Tensor) *tensor.Tensor {
	cos, sin := ropeTables(x)
	in, out := x.Chunk(-1, 2), tensor.ZerosLike(x)
	halves := out.Chunk(-1, 2)
	halves[0].CopyFrom(in[0].Mul(cos).Sub(in[1].Mul(sin)))
	halves[1].CopyFrom(in[1].Mul(cos).Add(in[0].Mul(sin)))
	return out
}

// tabulate returns the float64 matrix of f.
func tabulate(s *tensor.Scope, rows, columns int, f func(i, j int) float64) *tensor.Tensor {
	values := make([]float64, rows*columns)
	for i := range values {
		values[i] = f(i/columns, i%columns)
	}
	return tensor.FromSlice(s, values, rows, columns)
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func plainAttention(q, k, v *tensor.Tensor, causal bool, scale float64) *tensor.Tensor {
	share := func(t *tensor.Tensor) *tensor.Tensor {
		return t.Unsqueeze(2).Expand(-1, -1, q.Size(1)/t.Size(1), -1, -1).Flatten(1, 2)
	}
	queries, keys := q.Size(2), k.Size(2)
	seen := tabulate(q.Scope(), queries, keys, func(i, j int) float64 { return indicator(!causal || j <= keys-queries+i) })
	weights := q.MatMul(share(k).T()).MulScalar(scale).Exp().Mul(seen)
	return weights.Div(weights.SumKeepDim(-1)).MatMul(share(v))
}

// splitHeads views the result of a joint product as 4 query heads, 2 key heads and 2 value heads.
func splitHeads(x *tensor.Tensor) []*tensor.Tensor { return x.Transpose(1, 2).Split(1, 4, 2, 2) }

func lookUpRows(weight *tensor.Tensor, ids []int) *tensor.Tensor {
	return tabulate(weight.Scope(), len(ids), weight.Size(0), func(i, j int) float64 { return indicator(ids[i] == j) }).MatMul(weight)
}

// lossSetting is a combination of options of the cross-entropy.
type lossSetting struct {
	reduction tensor.Reduction
	smoothing float64
	weighted  bool
	count     int
}

func (o lossSetting) operands(logits *tensor.Tensor, rows, classes int) (target []int, weights *tensor.Tensor) {
	for row := range rows {
		target = append(target, row*7%classes)
	}
	target[1] = -100
	weights = tabulate(logits.Scope(), 1, classes, func(_, j int) float64 { return 1 + indicator(o.weighted)*float64(j%3) })
	return target, weights.Squeeze(0)
}

func (o lossSetting) options(x *tensor.Tensor, classes int) (*tensor.Tensor, []tensor.LossOption) {
	target, weights := o.operands(x, x.Size(0), classes)
	opts := []tensor.LossOption{tensor.Reduce(o.reduction), tensor.LabelSmoothing(o.smoothing)}
	if o.weighted {
		opts = append(opts, tensor.ClassWeights(weights))
	}
	if o.count > 0 {
		opts = append(opts, tensor.MeanOver(o.count))
	}
	return tensor.FromSlice(x.Scope(), target), opts
}

func (o lossSetting) plain(logits *tensor.Tensor) *tensor.Tensor {
	rows, classes := logits.Size(0), logits.Size(1)
	target, weights := o.operands(logits, rows, classes)
	hot := tabulate(logits.Scope(), rows, classes, func(i, j int) float64 { return indicator(target[i] == j) })
	share := hot.MulScalar(1 - o.smoothing).Add(hot.SumKeepDim(1).MulScalar(o.smoothing / float64(classes)))
	loss := logits.Exp().SumKeepDim(1).Log().Sub(logits).Mul(share).Mul(weights).Sum(1)
	switch {
	case o.reduction == tensor.ReduceNone:
		return loss
	case o.reduction == tensor.ReduceSum:
		return loss.Sum()
	case o.count > 0:
		return loss.Sum().DivScalar(float64(o.count))
	}
	return loss.Sum().Div(hot.Mul(weights).Sum())
}

func fusedCases() []fusedCase {
	type ts = []*tensor.Tensor
	type t = *tensor.Tensor
	ids := []int{3, 0, 3, 4, 1, 1}
	cases := []fusedCase{
		{"RMSNorm", [][]int{{2, 3, 19}, {19}},
			func(x ts) t { return x[0].RMSNorm(x[1], 1e-3) }, func(x ts) t { return plainNorm(x[0], false).Mul(x[1]) }, false},
		{"RMSNorm on a residual stream, saved by a product", [][]int{{5, 8}, {8}, {8, 8}},
			func(x ts) t { return x[0].Add(x[0].RMSNorm(x[1], 1e-3).Linear(x[2], nil)) },
			func(x ts) t { return x[0].Add(plainNorm(x[0], false).Mul(x[1]).MatMul(x[2].T())) }, false},
		{"RMSNorm of columns, with no weight", [][]int{{7, 4}},
			func(x ts) t { return x[0].T().RMSNorm(nil, 1e-3) }, func(x ts) t { return plainNorm(x[0].T(), false) }, false},
		{"LayerNorm", [][]int{{4, 33}, {33}, {33}},
			func(x ts) t { return x[0].LayerNorm(x[1], x[2], 1e-3) }, func(x ts) t { return plainNorm(x[0], true).Mul(x[1]).Add(x[2]) }, false},
		{"RoPE", [][]int{{2, 5, 3, 8}},
			func(x ts) t { y := x[0].Transpose(1, 2); return y.RoPE(ropeTables(y)) }, func(x ts) t { return plainRoPE(x[0].Transpose(1, 2)) }, false},
		{"RoPE in place on part of a buffer", [][]int{{3, 5, 6}},
			func(x ts) t { y := x[0].Slice(0, 0, 2); y.RoPEInPlace(ropeTables(y)); return x[0].Sin() },
			func(x ts) t { y := x[0].Slice(0, 0, 2); y.CopyFrom(plainRoPE(y)); return x[0].Sin() }, false},
		{"SwiGLU", [][]int{{3, 9}, {9}},
			func(x ts) t { return tensor.SwiGLU(x[0], x[1]) }, func(x ts) t { return x[0].Mul(x[0].Sigmoid()).Mul(x[1]) }, false},
		{"SwiGLU on halves, saved by a product", [][]int{{2, 3, 10}, {4, 5}, {4}},
			func(x ts) t { h := x[0].Chunk(-1, 2); return tensor.SwiGLU(h[0], h[1]).Linear(x[1], x[2]) },
			func(x ts) t { h := x[0].Chunk(-1, 2); return h[0].SiLU().Mul(h[1]).MatMul(x[1].T()).Add(x[2]) }, false},
		{"Embedding", [][]int{{5, 3}},
			func(x ts) t { return tensor.Embedding(x[0], tensor.FromSlice(x[0].Scope(), ids, 2, 3)).Sin() },
			func(x ts) t { return lookUpRows(x[0], ids).View(2, 3, 3).Sin() }, false},
		{"Embedding with a padding row", [][]int{{5, 3}},
			func(x ts) t { return tensor.Embedding(x[0], tensor.FromSlice(x[0].Scope(), ids), tensor.PaddingRow(3)) },
			func(x ts) t { x[0].Select(0, 3).CopyFrom(x[0].Select(0, 3).Detach()); return lookUpRows(x[0], ids) }, false},
		{"Attention", [][]int{{2, 4, 3, 5}, {2, 2, 7, 5}, {2, 2, 6, 7}},
			func(x ts) t { return tensor.Attention(x[0], x[1], x[2].T(), tensor.Scale(0.3)) },
			func(x ts) t { return plainAttention(x[0], x[1], x[2].T(), false, 0.3) }, true},
		{"Attention with fewer queries than keys", [][]int{{1, 2, 3, 4}, {1, 1, 9, 4}},
			func(x ts) t { return tensor.Attention(x[0], x[1], x[1], tensor.Causal()) },
			func(x ts) t { return plainAttention(x[0], x[1], x[1], true, 0.5) }, true},
		{"Attention on a joint buffer", [][]int{{2, 11, 8, 16}},
			func(x ts) t { h := splitHeads(x[0]); return tensor.Attention(h[0], h[1], h[2], tensor.Causal()) },
			func(x ts) t { h := splitHeads(x[0]); return plainAttention(h[0], h[1], h[2], true, 0.25) }, true},
	}
	for _, o := range []lossSetting{
		{}, {count: 9}, {reduction: tensor.ReduceSum, smoothing: 0.2}, {weighted: true, smoothing: 0.1}, {reduction: tensor.ReduceNone, weighted: true},
	} {
		cases = append(cases,
			fusedCase{fmt.Sprintf("CrossEntropy%+v", o), [][]int{{6, 37}},
				func(x ts) t { target, opts := o.options(x[0], 37); return tensor.CrossEntropy(x[0], target, opts...) },
				func(x ts) t { return o.plain(x[0]) }, false},
			fusedCase{fmt.Sprintf("LinearCrossEntropy%+v", o), [][]int{{6, 3}, {11, 3}, {11}},
				func(x ts) t {
					target, opts := o.options(x[0], 11)
					return tensor.LinearCrossEntropy(x[0], x[1], x[2], target, opts...)
				},
				func(x ts) t { return o.plain(x[0].MatMul(x[1].T()).Add(x[2])) }, true})
	}
	return cases
}

// fusedRun is one evaluation of a case. Every run draws the same values, which bfloat16 holds exactly.
type fusedRun struct {
	leaves    []*tensor.Tensor
	out, seed *tensor.Tensor
}

func runFused(s *tensor.Scope, shapes [][]int, d dtype.DType, f func([]*tensor.Tensor) *tensor.Tensor) (run fusedRun) {
	r := rand.New(rand.NewPCG(2, 3))
	for _, shape := range shapes {
		run.leaves = append(run.leaves, tt.Normal(s, r, dtype.BFloat16, shape...).MulScalar(0.5).To(d).RequireGrad())
	}
	run.out = s.Nest(func() *tensor.Tensor {
		var in []*tensor.Tensor // copies that nothing else sees, so that backwards write over them
		for _, leaf := range run.leaves {
			in = append(in, leaf.Clone())
		}
		return f(in)
	})
	run.seed = tt.Normal(s, r, dtype.BFloat16, run.out.Shape()...)
	return run
}

func TestFusedOpsMatchTheirPlainForms(t *testing.T) {
	for _, c := range fusedCases() {
		for _, d := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16} {
			t.Run(c.name+"/"+d.String(), func(t *testing.T) {
				t.Parallel()
				tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
					want, got := runFused(s, c.shapes, dtype.Float64, c.plain), runFused(s, c.shapes, d, c.fused)
					tt.Same(t, "result", got.out, want.out, tt.Tolerance(d))
					tt.Must(t, want.out.Backward(tensor.Seed(want.seed)))
					// The first backward must leave the retained graph as it was, and the second may write over it.
					for _, opts := range [][]tensor.BackwardOption{{tensor.RetainGraph()}, nil} {
						tt.Must(t, got.out.Backward(append(opts, tensor.Seed(got.seed))...))
						for i, leaf := range got.leaves {
							tt.Same(t, fmt.Sprint("gradient ", i), leaf.Grad(), want.leaves[i].Grad(), tt.Tolerance(d))
							leaf.ZeroGrad()
						}
					}
				})
			})
		}
	}
}

func TestFusedOpsHaveASecondDerivativeOrSaySo(t *testing.T) {
	for _, c := range fusedCases() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				twice := func(run fusedRun) error {
					grads, err := tensor.Grad(run.out.Square(), run.leaves, tensor.Seed(run.seed), tensor.CreateGraph())
					tt.Must(t, err)
					total := tensor.Scalar(s, 0.0)
					for _, g := range grads {
						total = total.Add(g.Square().Sum())
					}
					return total.Backward()
				}
				want, got := runFused(s, c.shapes, dtype.Float64, c.plain), runFused(s, c.shapes, dtype.Float64, c.fused)
				if c.once {
					tt.Refused(t, s, tensor.ErrNoGradient, func() { panic(twice(got)) })
					return
				}
				tt.Must(t, twice(want))
				tt.Must(t, twice(got))
				for i, leaf := range got.leaves {
					tt.Same(t, fmt.Sprint("second derivative ", i), leaf.Grad(), want.leaves[i].Grad(), 1e-9)
				}
			})
		})
	}
}

func TestCheapResultsAreRecomputedNotKept(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const rows, width, size = 64, 32, 4
		r := rand.New(rand.NewPCG(4, 5))
		x, w := tt.Normal(s, r, dtype.Float32, rows, width).RequireGrad(), tt.Normal(s, r, dtype.Float32, 2*width, width).RequireGrad()
		scale, down := tensor.Ones(s, dtype.Float32, width), tt.Normal(s, r, dtype.Float32, 1, width).RequireGrad()
		before := s.Stats().InUseBytes
		loss := s.Nest(func() *tensor.Tensor {
			h := x.RMSNorm(scale, 1e-5).Linear(w, nil).Chunk(1, 2)
			return tensor.SwiGLU(h[0], h[1]).Linear(down, nil).Sum()
		})
		want := int64(rows*2*width*size + size)
		if s.Device().IsCPU() { // a GPU keeps a norm's factors only for a large input
			want += rows * size
		}
		if kept := s.Stats().InUseBytes - before; kept != want {
			t.Errorf("the graph keeps %d bytes, want %d: the gate and up halves, the loss and, on the CPU, the norm's factors", kept, want)
		}
		tt.Must(t, loss.Backward())
		stats := s.Stats()
		if stats.RecomputedBytes != 2*rows*width*size || stats.ReusedBytes != 3*rows*width*size || stats.CopiedBytes != 0 {
			t.Errorf("got %+v, want both results recomputed, and both backwards done in place", stats)
		}
	})
}

func TestCrossEntropyAllocatesNothingTheSizeOfDonatedLogits(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const rows, classes = 16, 4096
		leaf := tt.Normal(s, rand.New(rand.NewPCG(6, 7)), dtype.BFloat16, rows, classes).RequireGrad()
		logits, target := leaf.Clone(), tensor.Zeros(s, dtype.Int64, rows)
		s.ResetPeak()
		before := s.Stats().InUseBytes
		tt.Must(t, tensor.CrossEntropy(logits.Donate(), target).Backward())
		if extra := s.Stats().PeakBytes - before; extra > rows*classes/16 {
			t.Errorf("it took %d more bytes, for logits of %d", extra, 2*rows*classes)
		}
		tt.Values(t, "sum of the gradient", leaf.Grad().To(dtype.Float32).Sum(), []float64{0}, 1e-2)
	})
}

func TestLinearCrossEntropyNeverHoldsAllTheLogits(t *testing.T) {
	if testing.Short() {
		t.Skip("the logits must be large to be cut into chunks")
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		rows, classes := 700, 1<<17
		if !s.Device().IsCPU() {
			rows = 5000
		}
		r := rand.New(rand.NewPCG(8, 9))
		// Few distinct rows and classes, so that a small plain computation gives the answer.
		const kinds = 4
		x, w := tt.Normal(s, r, dtype.Float32, kinds, 3).RequireGrad(), tt.Normal(s, r, dtype.Float32, kinds, 3).RequireGrad()
		repeat := func(m *tensor.Tensor, n int) *tensor.Tensor { return m.Expand(n/kinds, -1, -1).Reshape(n, -1) }
		target := tensor.FromSlice(s, []int{2, 0, -100, 3})
		want := tensor.CrossEntropy(x.Linear(w, nil), target).AddScalar(math.Log(float64(classes / kinds)))
		wantGrads, err := tensor.Grad(want, []*tensor.Tensor{x, w})
		tt.Must(t, err)

		got := tensor.LinearCrossEntropy(repeat(x, rows), repeat(w, classes), nil, repeat(target.Unsqueeze(1), rows).Squeeze(1))
		tt.Must(t, got.Backward())
		tt.Same(t, "loss", got, want, 1e-4)
		tt.Same(t, "gradient of x", x.Grad(), wantGrads[0], 1e-4)
		tt.Same(t, "gradient of the weight", w.Grad(), wantGrads[1], 1e-4)
		if peak, logits := s.Stats().PeakBytes, int64(4*rows*classes); peak > logits/2 {
			t.Errorf("the peak is %d bytes, for logits of %d", peak, logits)
		}
	})
}
