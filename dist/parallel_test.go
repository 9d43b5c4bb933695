package dist_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// network has a tied table, a frozen Param, and layers that fill several buckets.
type network struct {
	table, frozen *tensor.Param
	layers        []*tensor.Param // a weight, then its bias
}

const classes, width = 11, 96

func newNetwork(t *testing.T, s *tensor.Scope, seed uint64) *network {
	r := rand.New(rand.NewPCG(seed, 0))
	param := func(shape ...int) *tensor.Param {
		return tensortest.Param(t, tensortest.Normal(s, r, dtype.Float64, shape...).MulScalar(0.1))
	}
	n := &network{table: param(classes, width), frozen: param(width)}
	n.frozen.SetRequiresGrad(false)
	for range 8 {
		n.layers = append(n.layers, param(width, width), param(width))
	}
	return n
}

func (n *network) params() []*tensor.Param {
	return slices.Concat([]*tensor.Param{n.table, n.frozen}, n.layers, []*tensor.Param{n.table})
}

// loss returns the share that some ids have in the mean loss of count of them.
func (n *network) loss(s *tensor.Scope, ids []int64, count int) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor {
		in := tensor.FromSlice(s, ids)
		x := tensor.Embedding(s.Use(n.table), in).Add(s.Use(n.frozen))
		for layer := range slices.Chunk(n.layers, 2) {
			x = x.Add(x.Linear(s.Use(layer[0]), s.Use(layer[1])).Tanh())
		}
		return tensor.LinearCrossEntropy(x, s.Use(n.table), nil, in, tensor.MeanOver(count))
	})
}

func newParallel(t *testing.T, s *tensor.Scope, g *dist.Group, op dist.Op, params ...*tensor.Param) *dist.DataParallel {
	parallel, err := dist.NewDataParallel(s, g, params, op)
	tensortest.Must(t, err)
	return parallel
}

// checkTraining follows one process that sees whole batches. The shares are uneven or empty, and are accumulated a row at a time.
func checkTraining(t *testing.T, g *dist.Group, s *tensor.Scope) {
	alone, mine := newNetwork(t, s, 0), newNetwork(t, s, uint64(g.Rank()))
	parallel := newParallel(t, s, g, dist.Sum, mine.params()...)
	optimizers := map[*network]*optim.Optimizer{}
	for _, n := range []*network{alone, mine} {
		optimizers[n] = optim.AdamW(n.params(), 1e-2)
		t.Cleanup(optimizers[n].Release)
	}
	for _, batch := range [][]int64{{1, 2, 3, 4, 5, 6, 7}, {8}, {9, 10}, {0, 1, 1, 5}} {
		share := batch[len(batch)*g.Rank()/g.Size() : len(batch)*(g.Rank()+1)/g.Size()]
		tensortest.Must(t, alone.loss(s, batch, len(batch)).Backward())
		for ; len(share) > 1; share = share[1:] {
			tensortest.Must(t, mine.loss(s, share[:1], len(batch)).Backward())
		}
		if len(share) == 0 {
			tensortest.Must(t, parallel.Reduce(s))
		} else {
			tensortest.Must(t, parallel.Backward(mine.loss(s, share, len(batch))))
		}
		tensortest.Same(t, "the norm", optim.ClipGradNorm(s, mine.params(), 0.1), optim.ClipGradNorm(s, alone.params(), 0.1), 1e-9)
		for _, opt := range optimizers {
			tensortest.Must(t, opt.Step(s))
			opt.ZeroGrad()
		}
	}
	for i, p := range mine.params() {
		tensortest.Same(t, "a Param", p.Value(s), alone.params()[i].Value(s), 1e-8)
		first := p.Value(s).Clone()
		g.Broadcast(first, 0)
		tensortest.Same(t, "a Param beside rank 0's", p.Value(s), first, 0)
	}
	if stats := s.Stats(); stats.CopiedBytes != 0 {
		t.Errorf("%d bytes were copied to preserve values", stats.CopiedBytes)
	}
}

func checkUnusedAndFrozen(t *testing.T, g *dist.Group, s *tensor.Scope) {
	param := func(d dtype.DType, n int) *tensor.Param { return tensortest.Param(t, tensor.Ones(s, d, n)) }
	const large = 1 << 17 // has a bucket to itself
	always, half, thawed, empty := param(dtype.Float64, 2), param(dtype.BFloat16, 3), param(dtype.Float32, 2), param(dtype.Float32, 0)
	some, never := []*tensor.Param{param(dtype.Float32, 5), param(dtype.Float32, large)}, []*tensor.Param{param(dtype.Float32, 5), param(dtype.Float32, large)}
	params := slices.Concat([]*tensor.Param{always, half, thawed, empty, param(dtype.Int64, 2)}, some, never)
	thawed.SetRequiresGrad(false)
	parallel := newParallel(t, s, g, dist.Mean, params...)
	gradOf := func(p *tensor.Param, want float64) {
		t.Helper()
		tensortest.Values(t, "a gradient", p.Grad(s), slices.Repeat([]float64{want}, p.Numel()), 1e-6)
	}
	for step := range g.Size() + 1 {
		used := []*tensor.Param{half, thawed, empty}
		if g.Rank() == step%g.Size() {
			used = append(used, some...)
		}
		loss := s.Use(always).Sum().MulScalar(float64(g.Rank()))
		for _, p := range used {
			loss = loss.Add(s.Use(p).To(dtype.Float64).Sum())
		}
		tensortest.Must(t, parallel.Backward(loss))
		gradOf(always, float64(g.Size()-1)/2)
		gradOf(half, 1)
		for i := range some {
			if gradOf(some[i], 1/float64(g.Size())); never[i].Grad(s) != nil {
				t.Error("a Param that no rank used has a gradient")
			}
		}
		if step > 0 {
			gradOf(thawed, 1)
		} else if thawed.Grad(s) != nil {
			t.Error("a frozen Param has a gradient")
		}
		thawed.SetRequiresGrad(true)
		for _, p := range params {
			p.ZeroGrad()
		}
	}
}

// checkGradientMemory looks for a second copy of the gradients, at any moment of a step.
func checkGradientMemory(t *testing.T, g *dist.Group, s *tensor.Scope) {
	const n, layers = 128, 32
	var params []*tensor.Param
	for range layers {
		params = append(params, tensortest.Param(t, tensor.Full(s, dtype.Float32, 1.0/n, n, n)))
	}
	peakOf := func(backward func(*tensor.Tensor, ...tensor.BackwardOption) error) int64 {
		idle := s.Stats().InUseBytes
		s.ResetPeak()
		tensortest.Must(t, s.Do(func() error {
			x := tensor.Ones(s, dtype.Float32, 1, n)
			for _, p := range params {
				x = x.Linear(s.Use(p), nil)
			}
			return backward(x.Sum())
		}))
		for _, p := range params {
			p.ZeroGrad()
		}
		if left := s.Stats().InUseBytes - idle; left != 0 {
			t.Errorf("%d bytes are left after ZeroGrad", left)
		}
		return s.Stats().PeakBytes - idle
	}
	alone := peakOf((*tensor.Tensor).Backward)
	const oneGradient = 4 * n * n
	if together := peakOf(newParallel(t, s, g, dist.Mean, params...).Backward); together >= alone+oneGradient {
		t.Errorf("a step takes %d bytes, but %d without DataParallel", together, alone)
	}
}

func checkParallelMisuse(t *testing.T, g *dist.Group, s *tensor.Scope) {
	p := tensortest.Param(t, tensor.Ones(s, dtype.Float32, 2))
	parallel := newParallel(t, s, g, dist.Sum, p)
	_, badOp := dist.NewDataParallel(s, g, nil, dist.Max)
	_, nilParam := dist.NewDataParallel(s, g, []*tensor.Param{nil}, dist.Sum)
	refusals := []error{badOp, nilParam, parallel.Backward(nil), parallel.Backward(s.Use(p).Sum(), tensor.OnGrad(func(*tensor.Param) {}))}
	if os.Getenv("OMPI_COMM_WORLD_SIZE") != "" {
		tensortest.Must(t, parallel.Backward(s.Use(p).Sum()))
		refusals = append(refusals, parallel.Backward(s.Use(p).Sum()))
		tensortest.Values(t, "the gradient", p.Grad(s), slices.Repeat([]float64{float64(g.Size())}, 2), 0)
	}
	for i, err := range refusals {
		if !errors.Is(err, tensor.ErrArgument) {
			t.Errorf("misuse %d returned %v", i, err)
		}
	}
	if g.Size() > 1 {
		odd := tensortest.Param(t, tensor.Ones(s, dtype.Float32, 2+g.Rank()))
		_, err := dist.NewDataParallel(s, g, []*tensor.Param{p, odd}, dist.Sum)
		if want := `Param 1 of the model: rank 0 has "float32[2]`; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("different models gave error %v, want %s", err, want)
		}
	}
}
