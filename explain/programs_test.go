package explain_test

import (
	"runtime"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// Most tensors here are float32[side side], of unit bytes.
const (
	side = 32
	unit = 4 * side * side
)

func matrix(s *tensor.Scope) *tensor.Tensor { return tensor.Full(s, dtype.Float32, 0.01, side, side) }

var squareGrad = kernel.New("square_grad", func(k *kernel.Builder) {
	x, g := k.Tensor("x", "rows", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { x.Store(x.Load(r, c).Mul(g.Load(r, c)).MulScalar(2), r, c) })
})

// squareInto returns a square whose backward writes over what destination gives it.
func squareInto(name string, destination func(c *tensor.Context) *tensor.Tensor) tensor.Function {
	return tensor.Function{
		Name: name,
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return []*tensor.Tensor{in[0].Mul(in[0])}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			x := destination(c)
			tensor.Launch(squareGrad, x, grad[0])
			return []*tensor.Tensor{x}
		},
	}
}

func takeSaved(c *tensor.Context) *tensor.Tensor { return c.Take(c.Saved(0)) }

var square = squareInto("square", takeSaved)

// at notes the line of its caller, and returns t.
func at(line *explain.Line, t *tensor.Tensor) *tensor.Tensor {
	_, line.File, line.Number, _ = runtime.Caller(1)
	return t
}

// program sets something up, and returns the work to record.
type program func(t *testing.T, s *tensor.Scope) func() error

// record runs a program in a scope of its own, and checks the report against the scope's counters.
func record(t *testing.T, d tensor.Device, p program, opts ...tensor.Option) (r *explain.Report) {
	t.Helper()
	tensortest.Run(t, d, func(s *tensor.Scope) {
		body := p(t, s)
		s.ResetPeak()
		before := s.Stats()
		var err error
		r, err = explain.Record(s, body)
		tensortest.Must(t, err)
		agrees(t, r, before, s.Stats())
	}, opts...)
	return r
}

func agrees(t *testing.T, r *explain.Report, before, after tensor.Stats) {
	t.Helper()
	var alive, reused, taken, copied, copies int64
	for _, o := range r.Alive {
		alive += o.Bytes
	}
	for _, reuse := range r.Reuses {
		reused += reuse.Bytes
	}
	for _, m := range r.Misses {
		if m.Copied {
			taken += m.Bytes
		}
	}
	for _, c := range r.Copies {
		copied, copies = copied+c.Bytes, copies+int64(c.Count)
	}
	var stretches int64
	for _, s := range r.Stretches {
		stretches += int64(s.Count)
	}
	bytesOf := func(traffic []explain.Traffic) int64 {
		return collect.Sum(traffic, func(t explain.Traffic) int64 { return t.Bytes })
	}
	for what, pair := range map[string][2]int64{
		"the peak":               {r.PeakBytes, after.PeakBytes},
		"the sample at the peak": {r.Timeline[r.Peak].Total(), after.PeakBytes},
		"what is alive":          {alive, after.PeakBytes},
		"the first sample":       {r.Timeline[0].Total(), before.InUseBytes},
		"the last sample":        {r.Timeline[len(r.Timeline)-1].Total(), after.InUseBytes},
		"the bytes reused":       {reused, after.ReusedBytes - before.ReusedBytes},
		"the bytes Take copied":  {taken, after.TakeCopiedBytes - before.TakeCopiedBytes},
		"the bytes preserved":    {copied, after.CopiedBytes - before.CopiedBytes},
		"the preserving copies":  {copies, after.Copies - before.Copies},
		"the bytes recomputed":   {bytesOf(r.Recomputed), after.RecomputedBytes - before.RecomputedBytes},
		"the bytes offloaded":    {bytesOf(r.Offloaded), after.OffloadedBytes - before.OffloadedBytes},
		"the bytes of snapshots": {bytesOf(r.Snapshots), after.SnapshotBytes - before.SnapshotBytes},
		"the stretches":          {stretches, after.Stretches - before.Stretches},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: the report has %d, and Stats %d", what, pair[0], pair[1])
		}
	}
}

// network is a stack of residual blocks, with the options that advice can ask for.
type network struct {
	rows, width, depth int
	checkpoint, early  bool
	weights, momenta   []*tensor.Param
}

func (n network) program(t *testing.T, s *tensor.Scope) func() error {
	for range n.depth {
		w := tensortest.Param(t, tensor.Full(s, dtype.Float32, 0.01, n.width, n.width).Donate())
		momentum := w.NewState(s)
		t.Cleanup(momentum.Release)
		n.weights, n.momenta = append(n.weights, w), append(n.momenta, momentum)
	}
	return func() error { return n.step(s) }
}

func (n network) step(s *tensor.Scope) error {
	nest := s.Nest
	if n.checkpoint {
		nest = s.Checkpoint
	}
	loss := s.Nest(func() *tensor.Tensor {
		x := tensor.Ones(s, dtype.Float32, n.rows, n.width)
		for _, w := range n.weights {
			x = nest(func() *tensor.Tensor { return x.RMSNorm(nil, 1e-5).Linear(s.Use(w), nil).Tanh().Exp().Add(x.Donate()) })
		}
		return x.Sum()
	})
	update := func(p *tensor.Param) {
		s.Update(p, func(w *tensor.Tensor) { w.SubInPlace(p.Grad(s)) })
		p.ZeroGrad()
	}
	if n.early {
		return loss.Backward(tensor.OnGrad(update))
	}
	err := loss.Backward()
	for _, p := range n.weights {
		update(p)
	}
	return err
}
