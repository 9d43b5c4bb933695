package proof

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

var (
	firstScript = flag.Uint64("scripts.first", 0, "the seed of the first script")
	scriptCount = flag.Int("scripts.count", 0, "how many scripts to run")
)

// A script is a random program as people write them: long stretches of plain ops, with few reads. It runs
// once with each op at its own line, and again deferred, and must read the same values.
func TestDeferredScriptsReadWhatEagerOnesDo(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		scripts := 60
		switch {
		case !d.IsCPU():
			scripts = 6 // each compiles hundreds of kernels
		case testenv.Thorough():
			scripts = 400
		}
		var total tensor.Stats
		for n := range uint64(cmp.Or(*scriptCount, scripts)) {
			seed := *firstScript + n
			want, eager := runScript(t, d, seed, false, tensor.Defer(false))
			got, deferred := runScript(t, d, seed, true)
			compareReads(t, d, seed, got, want)
			if deferred.Copies > eager.Copies || deferred.CopiedBytes > eager.CopiedBytes {
				t.Fatalf("script %d copies more when deferred: %+v against %+v", seed, deferred, eager)
			}
			total.FusedOps += deferred.FusedOps
			total.RecomputedBytes += deferred.RecomputedBytes
			total.OffloadedBytes += deferred.OffloadedBytes
			total.SnapshotBytes += deferred.SnapshotBytes
		}
		if total.FusedOps == 0 || total.RecomputedBytes == 0 || total.OffloadedBytes == 0 || total.SnapshotBytes == 0 {
			t.Errorf("the scripts left part of the planner idle: %+v", total)
		}
	})
}

// Each script starts with a budget that is likely to be too small, and goes on with the one that the error names.
func TestScriptsKeepToABudgetOrNameAnother(t *testing.T) {
	const mostTries = 12
	d, failures := tensor.CPU(), 0
	for n := range uint64(cmp.Or(*scriptCount, 8)) {
		seed := *firstScript + n
		want, eager := runScript(t, d, seed, false, tensor.Defer(false))
		for budget, try := eager.PeakBytes/int64(2+seed%4), 1; ; try++ {
			c, err := tryScript(t, d, seed, false, tensor.MemoryBudget(budget))
			if peak := c.s.Stats().PeakBytes; peak > budget {
				t.Fatalf("script %d took %d bytes under a budget of %d", seed, peak, budget)
			}
			if err == nil {
				compareReads(t, d, seed, c.reads, want)
				break
			}
			full, ok := errors.AsType[*tensor.MemoryError](err)
			if !ok || full.Needed <= budget || try == mostTries {
				t.Fatalf("script %d, try %d: %v", seed, try, err)
			}
			budget, failures = full.Needed, failures+1
		}
	}
	if failures == 0 {
		t.Error("no budget was too small")
	}
}

// compareReads asks for the same bits on the CPU. A GPU may sum in another order.
func compareReads(t *testing.T, d tensor.Device, seed uint64, got, want []read) {
	t.Helper()
	for i, w := range want {
		scale := 1.0
		for _, x := range w.values {
			scale = max(scale, math.Abs(x))
		}
		for j, x := range w.values {
			y := got[i].values[j]
			if math.Float64bits(x) != math.Float64bits(y) && !(math.IsNaN(x) && math.IsNaN(y)) && (d.IsCPU() || !(math.Abs(x-y) <= 0.05*scale)) {
				t.Fatalf("script %d, read %d (%s): element %d is %v deferred, and %v eager", seed, i, w.what, j, y, x)
			}
		}
	}
}

type read struct {
	what   string
	values []float64
}

type script struct {
	*rand.Rand
	s      *tensor.Scope
	g      *tensor.Generator
	shape  []int
	pool   []*T // of that shape, with any strides
	params []*tensor.Param
	norm   *nn.BatchNorm
	leaf   *T
	reads  []read
}

func runScript(t *testing.T, d tensor.Device, seed uint64, misbehave bool, opts ...tensor.Option) ([]read, tensor.Stats) {
	t.Helper()
	c, err := tryScript(t, d, seed, misbehave, opts...)
	if err != nil {
		t.Fatalf("script %d: %v", seed, err)
	}
	return c.reads, c.s.Stats()
}

func tryScript(t *testing.T, d tensor.Device, seed uint64, misbehave bool, opts ...tensor.Option) (*script, error) {
	t.Helper()
	c := &script{Rand: rand.New(rand.NewPCG(seed, 1)), g: tensor.NewGenerator(seed)}
	err := tensor.Run(d, func(s *tensor.Scope) error {
		if c.s = s; misbehave {
			tensortest.Misbehave(s, seed)
		}
		// Some rows are longer than a tile of the CPU.
		c.shape = oneOf(c, []int{2, 3, 8}, []int{2, 2, 64}, []int{3, 1, 4}, []int{1, 4, 32}, []int{2, 3, 8}, []int{2, 1, 2 * 1200})
		width := c.shape[2]
		c.params = []*tensor.Param{tensor.NewParam(c.normal(width)), tensor.NewParam(c.normal(8, width).MulScalar(1 / math.Sqrt(float64(width))))}
		c.norm = nn.NewBatchNorm(s, width)
		c.norm.Eps, c.params = 0.1, append(c.params, nn.Params(c.norm)...)
		for _, p := range c.params {
			defer p.Release()
		}
		c.leaf = c.normal(c.shape...).RequireGrad()
		for range 2 {
			if err := s.Do(c.step); err != nil {
				return err
			}
		}
		return nil
	}, opts...)
	// One that fails while it makes its Params has not released them.
	if c.leaf != nil && c.s.Stats().InUseBytes != 0 {
		t.Fatalf("script %d ended with error %v and %+v", seed, err, c.s.Stats())
	}
	return c, err
}

func oneOf[E any](c *script, options ...E) E { return options[c.IntN(len(options))] }

func (c *script) normal(shape ...int) *T { return tensor.Randn(c.s, c.g, dtype.Float32, shape...) }

// operand favours the recent, which makes chains long.
func (c *script) operand() *T {
	return c.pool[max(c.IntN(len(c.pool)), c.IntN(len(c.pool)), c.IntN(len(c.pool)))]
}

func (c *script) read(what string, t *T) {
	if t != nil {
		c.reads = append(c.reads, read{what, tensor.ToSlice[float64](t)})
	}
}

// step is a training step, whose handles are all still open when the Params are written.
func (c *script) step() error {
	c.pool = []*T{c.normal(c.shape...), c.leaf.Mul(c.s.Use(c.params[0]))}
	c.moves(3 + c.IntN(25))
	loss := c.operand().Add(c.pool[1]).To(dtype.Float32)
	if c.IntN(2) == 0 {
		loss = tensor.CrossEntropy(loss.Tanh().MulScalar(3), tensor.RandInt(c.s, c.g, dtype.Int64, 0, int64(c.shape[2]), c.shape[:2]...))
	}
	if err := loss.Square().Mean().Backward(); err != nil {
		return err
	}
	for _, p := range c.params {
		if g := p.Grad(c.s); g != nil {
			c.s.Update(p, func(w *T) { c.update(w, g.Clamp(-1, 1)) })
			c.read("a gradient", g)
		}
		if p.ZeroGrad(); p.IsBuffer() {
			c.read("a running statistic", p.Value(c.s))
		}
	}
	c.read("the leaf's gradient", c.leaf.Grad())
	for range c.IntN(4) {
		c.read("an old result", oneOf(c, c.pool...))
	}
	return nil
}

// update is an optimizer in plain ops, whose temporaries are computed from values that it then overwrites.
func (c *script) update(w, g *T) {
	decay := w.MulScalar(0.01)
	oneOf(c,
		func() { w.SubInPlace(g.MulScalar(0.1)) },
		func() { w.CopyFrom(w.Sub(g.MulScalarInPlace(0.1)).Sub(decay)) },
		func() {
			w.SubInPlace(g.Div(g.Square().MeanKeepDim(-1).AddScalar(1).Sqrt()).MulScalar(0.1)).SubInPlace(decay)
		},
		func() { c.leaf.AddScalarInPlace(0.01); w.Narrow(0, 0, 1).SubInPlace(decay.Narrow(0, 1, 1)) },
	)()
	if c.IntN(4) == 0 {
		c.read("a temporary of an update", decay)
	}
}

func (c *script) moves(count int) {
	for range count {
		switch n := c.IntN(40); {
		case n < 28:
			c.pool = append(c.pool, c.compute(c.operand()))
		case n < 35:
			c.write(c.operand())
		case n == 35:
			c.read("a result", c.operand())
		case n == 36 && len(c.pool) > 3:
			i := 2 + c.IntN(len(c.pool)-2)
			lost := c.pool[i]
			if c.pool = slices.Delete(c.pool, i, i+1); c.IntN(2) == 0 && !slices.Contains(c.pool, lost) {
				lost.Release()
			}
		case count > 4:
			outer := slices.Clone(c.pool)
			result := oneOf(c, c.s.Nest, c.s.Checkpoint)(func() *T {
				c.moves(count / 2)
				return c.operand().AddScalar(0.5)
			})
			c.pool = append(slices.DeleteFunc(outer, func(t *T) bool { return !slices.Contains(c.pool, t) }), result)
		}
	}
}

func (c *script) compute(x *T) *T {
	y, half := c.operand().To(x.DType()), c.shape[2]/2
	weight := func() *T { return c.s.Use(c.params[0]).To(x.DType()) }
	return oneOf(c,
		x.Tanh, x.ReLU, x.Sin, x.SiLU, x.Clone, x.GELU,
		func() *T { return x.Add(y) },
		func() *T { return x.Mul(y).Sub(x).Clamp(-4, 4) },
		func() *T { return x.Mul(weight()).Add(y) },
		func() *T { return x.Div(y.Square().AddScalar(1)) },
		func() *T { return tensor.Where(x.Gt(y), x, y.MulScalar(0.3)) },
		func() *T { return x.To(oneOf(c, dtype.BFloat16, dtype.Float32, dtype.Float32, dtype.Float64)) },
		func() *T { return x.Mul(x.Square().MeanKeepDim(-1).AddScalar(0.1).Rsqrt()) },
		func() *T { return x.Sub(y.MeanKeepDim(c.IntN(3))) },
		func() *T { return x.Sub(x.MaxKeepDim(-1)).Exp() },
		func() *T { return x.Add(y.Mul(x).Mean().Tanh()) },
		func() *T { return x.Softmax(oneOf(c, -1, -1, 0)) },
		func() *T { return x.RMSNorm(weight(), 0.1) },
		func() *T { return x.LayerNorm(nil, nil, 0.1) },
		func() *T { return tensor.SwiGLU(x, y).Tanh() },
		func() *T { return c.layer(x, y) },
		func() *T { return c.layer(x, y) },
		func() *T { return x.Dropout(0.25, c.g) },
		func() *T { return x.Triu(c.IntN(2)).Add(c.normal(c.shape[2]).To(x.DType())) },
		func() *T { return x.CumSum(1).Tanh() },
		func() *T { return x.Transpose(0, 2).MulScalar(0.9).Transpose(0, 2) },
		func() *T { return x.Transpose(0, 1).Reshape(c.shape...).Sin() },
		func() *T { return x.Reshape(-1, 2).Flip(1).Reshape(c.shape...) },
		func() *T {
			a, b, cos := x.Narrow(-1, 0, half), y.Narrow(-1, half, half), c.normal(c.shape[1], half).Cos().To(x.DType())
			return tensor.Cat(-1, a.Mul(cos).Add(b), b.Mul(cos).Sub(a))
		},
		func() *T { return tensor.Cat(-1, x.Narrow(-1, 1, 2*half-1).Neg(), y.Narrow(-1, 0, 1)) },
		func() *T {
			return tensor.Stack(-1, x.SliceStep(-1, 1, 2*half, 2).Neg(), y.SliceStep(-1, 0, 2*half, 2)).Flatten(2, 3)
		},
		func() *T {
			w := c.s.Use(c.params[1]).To(x.DType())
			return x.Linear(w, nil).Tanh().MatMul(w)
		},
		func() *T { return tensor.Fuse(func(v ...*T) *T { return v[0].Mul(v[1]).Add(v[0]).Tanh() })(x, y) },
	)()
}

// layer applies a layer whose channels are the last dimension or, now and then, the one before.
func (c *script) layer(x, y *T) *T {
	width := c.shape[2]
	channelsLast := func(f func(*T) *T) func() *T { return func() *T { return f(x.T()).T() } }
	return oneOf(c,
		channelsLast(func(x *T) *T { return c.norm.Forward(x.To(dtype.Float32)).ReLUInPlace() }),
		channelsLast(func(x *T) *T { return c.norm.Forward(x.To(dtype.Float32)).AddInPlace(y.T()).ReLUInPlace() }),
		channelsLast(func(x *T) (y *T) {
			c.s.Eval(func() { y = c.norm.Forward(x.To(dtype.Float32)) })
			return y.Tanh()
		}),
		channelsLast(func(x *T) *T { return x.GroupNorm(2, nil, nil, 0.1).SiLU() }),
		channelsLast(func(x *T) *T { return x.AvgPool1d(3, tensor.Stride(1), tensor.Padding(1)) }),
		func() *T {
			return x.Conv1d(c.normal(c.shape[1], c.shape[1], 3).To(x.DType()), nil, tensor.SamePadding()).Tanh()
		},
		func() *T { return x.Roll(2, 1).Pad(0.5, 1, -1).LerpScalar(y, 0.25).Hardswish() },
		func() *T { y, _, _ := x.BatchNorm(nil, nil, 0.1); return y.ReLUInPlace() },
		func() *T { return x.MaxPool1d(2).Interpolate(oneOf(c, tensor.Nearest, tensor.Bilinear), width) },
	)()
}

func (c *script) write(x *T) {
	y := c.operand().To(x.DType())
	part := func(t *T, dim int, n int) *T { return t.Narrow(dim, c.IntN(c.shape[dim]-n+1), n) }
	dim := c.IntN(3)
	n := oneOf(c, 1, max(c.shape[dim]/2, 1), c.shape[dim])
	oneOf(c,
		func() { x.MulInPlace(y.Tanh()) },
		func() { x.AddScalarInPlace(0.25) },
		func() { x.ReLUInPlace() },
		func() { part(x, dim, n).CopyFrom(part(y, dim, n)) },
		func() { part(x, dim, n).AddInPlace(part(x, dim, n).Sin()) },
		func() { part(x, dim, n).FillInPlace(0.5) },
		func() { x.Untracked().SoftmaxInPlace(-1) },
		func() { tensor.Borrow(part(x.Untracked(), dim, n).To(dtype.Float64), func(v []float64) { v[0] = 1 }) },
		func() { c.read(fmt.Sprint("a sum along ", dim), x.Sum(dim)) },
	)()
}
