package train

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/tensor"
)

// gradientNorm finds the 2-norm of a step's gradient: as a by-product of clipping, or else, for the log alone, of the updates.
type gradientNorm struct {
	clipped *tensor.Tensor // the norm
	squares *tensor.Tensor // their sum
}

// newNorm starts a step's norm. The step must end with a call of stop.
func (t *trainer) newNorm() (n gradientNorm, stop func()) {
	if t.Clip > 0 || t.Log == "" {
		return n, func() {}
	}
	n.squares = tensor.Zeros(t.s, dtype.Float32)
	return n, bridge.AddSquaresTo(t.opt, n.squares)
}

func (n gradientNorm) copyTo(dst *tensor.Tensor) {
	switch {
	case n.clipped != nil:
		dst.CopyFrom(n.clipped)
	case n.squares != nil:
		dst.CopyFrom(n.squares).SqrtInPlace()
	}
}

// backward runs the backward of a part. The last part's also sums the gradients over the ranks, or else may apply them.
func (t *trainer) backward(loss *tensor.Tensor, last bool) error {
	switch {
	case !last:
		return loss.Backward()
	case !t.footprint().updatesInBackward():
		return t.parallel.Backward(loss)
	}
	return loss.Backward(tensor.OnGrad(t.opt.Hook(t.s)))
}

// update applies the gradients that the backward left.
func (t *trainer) update(norm *gradientNorm) (err error) {
	if start, end := t.share(); start == end { // a rank with no rows has run no backward
		if err := t.parallel.Reduce(t.s); err != nil {
			return err
		}
	}
	if t.Clip == 0 {
		return t.opt.Step(t.s)
	}
	norm.clipped, err = t.opt.StepClipped(t.s, t.Clip)
	return err
}
