package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/kernel"
)

// CrossEntropy returns the loss of logits (..., C) against the integer classes in target (...).
// It is float32 for half types. The backward stores the gradient over the logits if nothing else needs
// them by then. Either way the forward allocates nothing of their size.
//
// The target may instead hold the probability of each class: floats (..., C), which may track a gradient.
// Then no row is ignored, and a mean divides by the number of rows, whatever the [ClassWeights].
func CrossEntropy(logits, target *Tensor, opts ...LossOption) *Tensor {
	c := begin("CrossEntropy", logits, target)
	defer c.end()
	c.mustBeFloat(logits)
	last := c.dim(-1, logits.l.Rank)
	if target.dtype.IsFloat() && target.l.SameShape(logits.l) {
		return c.yield(c.softCrossEntropy(logits, target, c.lossOptions(opts)))
	}
	ce := c.classification(logits.l.Shape(), logits.dtype, target, opts)
	z := c.asRows(logits, 1<<last)

	loss, peak, logSum := ce.perRow(), ce.perRow(), ce.perRow()
	ce.launch(kernels.CrossEntropy, loss, peak, logSum, z)
	options := ce.lossOptions
	d := c.record(func(b *backprop) {
		ce := savedClassification(b, options)
		if b.recorded() {
			b.give(0, ce.plainGrad(b.saved(ownSaved), ce.rowGrads(b.grad(0))))
			return
		}
		grad, z := b.takeOrAllocate(b.saved(ownSaved))
		ce.launch(kernels.CrossEntropyGrad, grad, b.saved(ownSaved+1), b.saved(ownSaved+2), ce.rowGrads(b.grad(0)), z)
		b.give(0, grad)
	}, z)
	ce.save(d, z, peak, logSum)
	return c.yield(ce.reduce(d, loss, target))
}

func (s *Scope) softCrossEntropy(logits, target *Tensor, o lossOptions) *Tensor {
	if o.ignore != defaultIgnore {
		s.fail(ErrArgument, "IgnoreIndex needs a target of classes: to leave a row out, give it probabilities of 0")
	}
	d, classes := wide(logits.dtype), logits.Size(-1)
	share := target.To(d)
	if o.smoothing > 0 {
		share = share.MulScalar(1 - o.smoothing).AddScalar(o.smoothing / float64(classes))
	}
	if s.mustWeigh(o, classes); o.weights != nil {
		share = share.Mul(o.weights.To(d))
	}
	if !o.counted {
		o.count = float64(product(logits.l.Sizes[:logits.l.Rank-1]))
	}
	if o.reduction == ReduceMean {
		share = share.MulScalar(min(o.count, 1) / max(o.count, 1))
	}
	// A class with no share adds nothing, even if it is impossible.
	log := logits.To(d).LogSoftmax(-1)
	loss := log.MaskedFill(share.EqScalar(0).LogicalAnd(log.IsFinite().LogicalNot()), 0).Neg().Mul(share).Sum(-1)
	if o.reduction == ReduceNone {
		return loss
	}
	return loss.Sum()
}

// mustWeigh refuses class weights, if there are any, that are not constants, one for each class.
func (s *Scope) mustWeigh(o lossOptions, classes int) {
	if o.weights == nil {
		return
	}
	if o.weights.l.Rank != 1 || o.weights.Size(0) != classes {
		s.fail(ErrShape, "there must be one weight for each of the %d classes", classes)
	}
	s.mustBeUntracked(o.weights)
}

// classification is the part of a cross-entropy that does not depend on the logits.
type classification struct {
	lossOptions
	dtype  dtype.DType // of the loss
	target *Tensor     // one for each row
	factor *Tensor     // the scalar that a mean multiplies each row's loss by; nil for other reductions
}

func (c call) classification(logits []int, d dtype.DType, target *Tensor, opts []LossOption) *classification {
	ce := &classification{lossOptions: c.lossOptions(opts), dtype: wide(d)}
	last := len(logits) - 1
	switch {
	case !target.dtype.IsInt():
		c.fail(ErrDType, "the target must hold integer classes or, for CrossEntropy, probabilities in the shape of the logits")
	case !slices.Equal(target.l.Shape(), logits[:last]):
		c.fail(ErrShape, "the target must have the shape of the logits, %v, without the last dimension", slices.Clone(logits))
	}
	c.mustWeigh(ce.lossOptions, logits[last])
	c.mustIndex(target, logits[last], ce.ignore)
	ce.target = target.Reshape(target.l.Len())
	if ce.weights != nil {
		ce.weights = ce.weights.To(ce.dtype)
	}
	if ce.reduction == ReduceMean {
		ce.factor = ce.meanFactor()
	}
	return ce
}

func (ce *classification) meanFactor() *Tensor {
	s := ce.target.scope
	if ce.counted {
		return s.empty(ce.dtype).fill(min(ce.count, 1) / max(ce.count, 1))
	}
	weights := ce.perRow()
	k := kernels.TargetWeight(kernels.LossForm{Weighted: ce.weights != nil})
	s.launch(k.WithInt("ignore", ce.ignore), present(weights, ce.target, ce.weights)...)
	if ce.weights != nil && weights.l.Len() > 0 {
		// Only the ratios of the weights matter to a mean, and with the largest at 1 their sum and its inverse fit.
		most := weights.Abs().Max()
		most = most.MaskedFill(most.EqScalar(0), 1)
		weights, ce.weights = weights.Div(most), ce.weights.Div(most)
	}
	total := weights.Sum()
	return total.Reciprocal().MaskedFill(total.EqScalar(0), 0)
}

func (ce *classification) perRow() *Tensor { return ce.target.scope.emptyLike(ce.target, ce.dtype) }

// launch runs the right variant of a loss kernel on its own tensors, then the target, the weights and the factor.
func (ce *classification) launch(variant func(kernels.LossForm) *kernel.Kernel, own ...*Tensor) {
	k := variant(kernels.LossForm{Weighted: ce.weights != nil, Smoothed: ce.smoothing > 0, Scaled: ce.factor != nil}).WithInt("ignore", ce.ignore)
	if ce.smoothing > 0 {
		k = k.With("smoothing", ce.smoothing)
	}
	ce.target.scope.launch(k, present(append(own, ce.target, ce.weights, ce.factor)...)...)
}

// ownSaved is the number of the first tensor that an op passes to classification.save.
const ownSaved = 3

func (ce *classification) save(d draft, own ...*Tensor) {
	d.save(ce.target, ce.weights, ce.factor)
	d.save(own...)
}

func savedClassification(b *backprop, o lossOptions) *classification {
	o.weights = b.saved(1)
	return &classification{lossOptions: o, dtype: b.outputType(0), target: b.saved(0), factor: b.saved(2)}
}

// reduce makes the node's output from the loss of each row.
func (ce *classification) reduce(d draft, loss, target *Tensor) *Tensor {
	if ce.reduction == ReduceNone {
		return d.output(loss).View(target.l.Shape()...)
	}
	return d.output(loss.Sum())
}

// rowGrads returns the gradient of each row's loss, given that of the node's output.
func (ce *classification) rowGrads(g *Tensor) *Tensor {
	return g.Expand(ce.target.Size(0))
}

// plainGrad is the gradient of the logits z in recorded ops, given that of each row's loss.
func (ce *classification) plainGrad(z, rowGrads *Tensor) *Tensor {
	target, classes := ce.target.Unsqueeze(1), z.Size(1)
	share := Arange(z.scope, dtype.Int64, 0, float64(classes), 1).Eq(target).To(ce.dtype)
	share = share.MulScalar(1 - ce.smoothing).AddScalar(ce.smoothing / float64(classes))
	for _, factor := range present(ce.weights, ce.factor) {
		share = share.Mul(factor)
	}
	share = share.MaskedFill(target.EqScalar(float64(ce.ignore)), 0)
	total, scale := share.SumKeepDim(1), rowGrads.Unsqueeze(1)
	// A row that does not count has no gradient, whatever its logits.
	unused := total.EqScalar(0).LogicalOr(scale.EqScalar(0)).LogicalAnd(z.Detach().LogSumExpKeepDim(1).IsFinite().LogicalNot())
	return widened(z).MaskedFill(unused, 0).Softmax(1).Mul(total).Sub(share).Mul(scale)
}
