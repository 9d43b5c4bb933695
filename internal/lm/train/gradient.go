package train

import (
	"math"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// gradientNorm finds the 2-norm of a step's gradient: as a by-product of clipping, or else, for the log alone, a Param at a time.
type gradientNorm struct {
	clipped *tensor.Tensor // the norm
	squares *tensor.Tensor // their sum
}

var addSquares = kernel.New("add_squares", func(k *kernel.Builder) {
	total, x := k.Tensor("total"), k.Tensor("x", "runs", "terms")
	r := k.Grid("runs")
	total.AtomicAdd(k.Sum("terms", func(c kernel.Range) kernel.Value { return x.Load(r, c).Float().Square() }).CastLike(total))
})

func (t *trainer) newNorm() (n gradientNorm) {
	if t.Clip == 0 && t.Log != "" {
		n.squares = tensor.Scalar(t.s, 0.0)
	}
	return n
}

// add counts a gradient that is complete.
func (n gradientNorm) add(s *tensor.Scope, p *tensor.Param) {
	if n.squares == nil {
		return
	}
	s.Nest(func() *tensor.Tensor {
		if g := p.Grad(s); g != nil {
			// Runs of one length make one kernel, and a model's sizes are mostly multiples of this.
			const most = 1 << 12
			tensor.Launch(addSquares, n.squares, g.Reshape(-1, min(g.Numel()&-g.Numel(), most)))
		}
		return nil
	})
}

func (n gradientNorm) read() float64 {
	switch {
	case n.clipped != nil:
		return tensor.Item[float64](n.clipped)
	case n.squares != nil:
		return math.Sqrt(tensor.Item[float64](n.squares))
	}
	return 0
}

// backward runs the backward of a part. The last part's also sums the gradients over the ranks, or else may apply them.
func (t *trainer) backward(loss *tensor.Tensor, last bool, norm gradientNorm) error {
	switch {
	case !last:
		return loss.Backward()
	case !t.footprint().updatesInBackward():
		return t.parallel.Backward(loss)
	}
	update := t.opt.Hook(t.s)
	return loss.Backward(tensor.OnGrad(func(p *tensor.Param) {
		norm.add(t.s, p)
		update(p)
	}))
}

// update applies the gradients that the backward left.
func (t *trainer) update(norm *gradientNorm) error {
	if start, end := t.share(); start == end { // a rank with no rows has run no backward
		if err := t.parallel.Reduce(t.s); err != nil {
			return err
		}
	}
	if t.Clip > 0 {
		norm.clipped = optim.ClipGradNorm(t.s, t.params, t.Clip)
	}
	for _, p := range t.params {
		norm.add(t.s, p)
	}
	return t.opt.Step(t.s)
}
