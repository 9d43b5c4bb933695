package kernels_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// exercise runs ops in one dtype, forward and backward, for the sake of the kernels that they launch.
type exercise struct {
	t      *testing.T
	s      *tensor.Scope
	random *tensor.Generator
	dtype  dtype.DType
}

// x returns an intermediate result, which tracks a gradient if it can.
func (e exercise) x(shape ...int) *tensor.Tensor {
	if !e.dtype.IsFloat() {
		return tensor.Ones(e.s, e.dtype, shape...)
	}
	return tensor.Rand(e.s, e.random, e.dtype, shape...).RequireGrad().Clone()
}

func (e exercise) ids(shape ...int) *tensor.Tensor {
	return tensor.RandInt(e.s, e.random, dtype.Int64, 0, 4, shape...)
}

func (e exercise) backward(y *tensor.Tensor) {
	if y != nil && y.RequiresGrad() {
		tensortest.Must(e.t, y.Backward(tensor.Seed(tensor.OnesLike(y))))
	}
}

// methods calls each method of Tensor whose arguments it can make up, so a new op needs no line here.
// Such arguments do not suit every op and dtype, so a refusal is no failure.
func (e exercise) methods() {
	for method := range reflect.TypeFor[*tensor.Tensor]().Methods() {
		if method.Type.NumOut() == 0 || method.Type.Out(0) != reflect.TypeFor[*tensor.Tensor]() {
			continue
		}
		_ = e.s.Do(func() error {
			if args, ok := e.arguments(method.Type); ok {
				e.backward(method.Func.Call(args)[0].Interface().(*tensor.Tensor))
			}
			return nil
		})
	}
}

func (e exercise) arguments(method reflect.Type) (args []reflect.Value, ok bool) {
	for want := range method.Ins() {
		if want.Kind() == reflect.Slice {
			want = want.Elem()
		}
		choices := []any{e.x(4, 4), float64(len(args)) / 4, 1, e.random, dtype.Float32, tensor.Descending}
		i := slices.IndexFunc(choices, func(c any) bool { return reflect.TypeOf(c) == want })
		if i < 0 {
			return nil, false
		}
		args = append(args, reflect.ValueOf(choices[i]))
	}
	return args, true
}

// functions covers what methods cannot: free functions, and arguments that must fit each other.
func (e exercise) functions() {
	s, d := e.s, e.dtype
	mask := e.x(4, 4).GtScalar(0.5)
	angles := func() *tensor.Tensor { return tensor.Ones(s, dtype.Promote(d, dtype.Float32), 4, 2) }
	fused := tensor.Fuse(func(x ...*tensor.Tensor) *tensor.Tensor { return x[0].Mul(x[1]).Tanh() })
	halves := e.x(4, 8).Chunk(1, 2)
	for _, y := range []*tensor.Tensor{
		tensor.Arange(s, d, 0, 4, 1), tensor.Linspace(s, d, 0, 1, 4), tensor.Eye(s, d, 4),
		tensor.Randn(s, e.random, d, 4), tensor.RandPerm(s, e.random, 4), e.ids(4).OneHot(4),
		tensor.Where(mask, e.x(4, 4), e.x(4, 4)), e.x(4, 4).MaskedFill(mask, 0),
		e.x(4, 4).Sum(), e.x(4, 4).Sum(0), e.x(1 << 16).Sum(), e.x(4, 64).Sum(0), e.x(4, 4).Add(e.x(4)), e.x(4, 4).Softmax(0), e.x(4, 64).Flip(0),
		e.x(4, 4).Gather(0, e.ids(4, 4)), e.x(4, 4).Gather(1, e.ids(4, 4)), e.x(4, 4).IndexSelect(0, e.ids(2)),
		e.x(4, 64).Gather(0, e.ids(4, 64)), e.x(4, 4).ScatterAdd(1, e.ids(4, 4), e.x(4, 4)),
		e.x(4, 4).Scatter(1, e.ids(4, 4), e.x(4, 4)), e.x(4, 64).Scatter(1, e.ids(4, 4), e.x(4, 4)),
		e.x(4, 64).Scatter(0, e.ids(4, 64), e.x(4, 64)), e.x(4).SearchSorted(e.x(4), tensor.Left),
		e.x(4, 4).MultinomialWithReplacement(2, e.random),
		tensor.Cat(0, e.x(4), e.x(4)), fused(e.x(4), e.x(4)), e.x(1024, 4).Linear(e.x(4, 4), e.x(4)),
		tensor.Embedding(e.x(4, 4), e.ids(4)), e.x(2, 4, 4).RoPE(angles(), angles()),
		tensor.SwiGLU(e.x(4, 4), e.x(4, 4)), tensor.SwiGLU(halves[0], halves[1]),
		tensor.Attention(e.x(1, 2, 4, 4), e.x(1, 1, 4, 4), e.x(1, 1, 4, 4), tensor.Causal()),
	} {
		e.backward(y)
	}
}

// norms covers each form: with and without a weight's gradient or an eps, adding to a residual's gradient or not, and recorded.
func (e exercise) norms() {
	for _, weight := range []func() *tensor.Tensor{func() *tensor.Tensor { return e.x(4) }, func() *tensor.Tensor { return nil }} {
		for _, norm := range []func(*tensor.Tensor) *tensor.Tensor{
			func(x *tensor.Tensor) *tensor.Tensor { return x.RMSNorm(weight(), 1e-5) },
			func(x *tensor.Tensor) *tensor.Tensor { return x.LayerNorm(weight(), weight(), 1e-5) },
			func(x *tensor.Tensor) *tensor.Tensor { return x.LayerNorm(weight(), nil, 0) },
		} {
			e.backward(norm(e.x(4, 4)))
			x := e.x(4, 4)
			_, err := tensor.Grad(norm(x).Sum(), []*tensor.Tensor{x}, tensor.CreateGraph())
			tensortest.Must(e.t, err)
			e.backward(norm(x).Add(x.MulScalar(2)))
		}
	}
}

// layers covers the recurrent layers, and batch norm and the pools, with the channels first and last.
func (e exercise) layers() {
	norm := nn.NewBatchNorm(e.s, 16, nn.DType(e.dtype))
	lstm, gru := nn.NewLSTM(e.s, e.random, 4, 4, nn.DType(e.dtype)), nn.NewGRU(e.s, e.random, 4, 4, nn.DType(e.dtype))
	for _, lengths := range [][]int{nil, {1}} {
		y, _, _ := lstm.Apply(e.x(1, 2, 4), nn.RecurrentPass{Lengths: lengths})
		y, _ = gru.Apply(y, nn.RecurrentPass{Lengths: lengths})
		e.backward(y)
	}
	for _, p := range nn.Params(nn.Sequential{norm, lstm, gru}) {
		defer p.Release()
	}
	for _, x := range []*tensor.Tensor{e.x(2, 16, 4), e.x(2, 4, 16).T()} {
		e.backward(norm.Forward(x).GroupNorm(2, nil, nil, 0).MaxPool1d(2).AvgPool1d(2))
	}
}

// adapters launches the kernels of an adapted MLP itself, since only a GPU would.
func (e exercise) adapters() {
	l := nn.NewLinear(e.s, e.random, 4, 4, nn.DType(e.dtype))
	l.AddLoRA(e.s, e.random, 2, 2, 2, 2)
	for _, p := range nn.Params(l) {
		defer p.Release()
	}
	if e.backward(l.Forward(e.x(2, 4))); e.dtype != dtype.BFloat16 {
		return
	}
	launch := func(k *kernel.Kernel, ranks ...int) {
		var args []*tensor.Tensor
		for _, rank := range ranks {
			args = append(args, tensor.Zeros(e.s, e.dtype, slices.Repeat([]int{2}, rank)...))
		}
		tensor.Launch(k, args...)
	}
	launch(kernels.AdaptedSwiGLU, 3, 3, 3, 3, 2, 3, 3, 3)
	launch(kernels.AdaptedSwiGLUGrad, 4, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3)
}

// generation covers what no op launches on the CPU.
func (e exercise) generation() {
	s := e.s
	x := func(shape ...int) *tensor.Tensor { return tensor.Ones(s, e.dtype, shape...) }
	tensor.Launch(kernels.MatVec(true), x(4), x(4, 4), x(4), x(4))
	table := tensor.Ones(s, dtype.Promote(e.dtype, dtype.Float32), 1, 4)
	heads := func(count int) *tensor.Tensor { return x(1, 1, count, 2, 4) }
	tensor.Launch(kernels.RotateIntoCache, heads(1), heads(2), heads(1), heads(1), heads(1), table, table)
	scores, peaks, sums := x(1, 4), tensor.Ones(s, dtype.Float64, 1), tensor.Ones(s, dtype.Float64, 1)
	tensor.Launch(kernels.WeighScores(false).With("temperature", 1), scores, peaks, sums)
	for _, form := range []kernels.DrawForm{{Greedy: true, Sorted: true}, {Nucleus: true, Sorted: true}} {
		tensor.Launch(kernels.Draw(form).With("temperature", 1).With("share", 0.5).With("uniform", 0.5), e.ids(), e.ids(), scores, peaks, sums, e.ids(3))
	}
}

func (e exercise) losses() {
	weighted, smoothed := tensor.ClassWeights(e.x(4).Detach()), tensor.LabelSmoothing(0.1)
	for _, opts := range [][]tensor.LossOption{nil, {weighted}, {smoothed}, {weighted, smoothed}, {tensor.Reduce(tensor.ReduceNone)}} {
		e.backward(tensor.CrossEntropy(e.x(4, 4), e.ids(4), opts...))
		e.backward(tensor.LinearCrossEntropy(e.x(4, 4), e.x(4, 4), e.x(4), e.ids(4), opts...))
	}
	wide := func(shape ...int) *tensor.Tensor {
		return tensor.Ones(e.s, dtype.Promote(e.dtype, dtype.Float32), shape...)
	}
	sums, levels, terms := wide(4, 1), tensor.Ones(e.s, e.dtype, 4, 1), tensor.Ones(e.s, e.dtype, 4, 1, 4)
	tensor.Launch(kernels.Exponentiate, sums, levels, terms)
	tensor.Launch(kernels.Reshift, levels, terms)
	form := kernels.LayerLossForm{LossForm: kernels.LossForm{Weighted: true, Scaled: true}, Biased: true}
	tensor.Launch(kernels.LossOfTerms(form).WithInt("ignore", -100), wide(4), wide(4), wide(4), sums, levels,
		e.x(4, 4).Detach(), e.x(4, 4).Detach(), e.x(4).Detach(), terms.Squeeze(1), e.ids(4), wide(4), wide())
	e.backward(tensor.MSELoss(e.x(4), e.x(4)))
	quantized := nn.NewNF4(e.x(4, 4))
	quantized.Dequantize(e.s, e.dtype)
	for _, p := range nn.Params(quantized) {
		p.Release()
	}
}

// optimizers trains weights of the dtype, and float32 weights that are computed in it.
func (e exercise) optimizers() {
	for _, weights := range []dtype.DType{e.dtype, dtype.Float32} {
		tensortest.Run(e.t, tensor.CPU(), func(s *tensor.Scope) {
			params := []*tensor.Param{tensortest.Param(e.t, tensor.Ones(s, weights, 4, 4)), tensortest.Param(e.t, tensor.Ones(s, weights, 4))}
			for _, o := range []*optim.Optimizer{
				optim.New(optim.Rule{Apply: func(optim.Update) {}}, params, 0.1),
				optim.AdamW(params, 0.1), optim.AdamW8bit(params, 0.1), optim.SGD(params, 0.1),
				optim.SGD(params, 0.1, optim.Momentum(0.9)), optim.SGD(params, 0.1, optim.Momentum(0.9), optim.Nesterov()),
			} {
				ids := tensor.Zeros(s, dtype.Int64, 4)
				hidden := tensor.Embedding(s.Use(params[0]), ids).RMSNorm(s.Use(params[1]), 1e-5)
				e.backward(tensor.LinearCrossEntropy(hidden, s.Use(params[0]), nil, ids))
				optim.ClipGradNorm(s, params, 1)
				bridge.AddSquaresTo(o, tensor.Zeros(s, dtype.Float32))
				tensortest.Must(e.t, o.Step(s))
				o.ZeroGrad()
				o.Release()
			}
		}, tensor.ComputeDType(e.dtype))
	}
}
