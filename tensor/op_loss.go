package tensor

// Reduction says how a loss combines its terms.
type Reduction int

// The reductions.
const (
	ReduceMean Reduction = iota // the default; a mean over no targets is 0, with a zero gradient
	ReduceSum
	ReduceNone // one loss for each term
)

type lossOptions struct {
	reduction Reduction
	count     float64 // what MeanOver divides by
	counted   bool
	ignore    int64
	smoothing float64
	weights   *Tensor
	logTarget bool
}

// LossOption changes what a loss computes.
type LossOption func(*lossOptions)

// Reduce chooses the reduction.
func Reduce(r Reduction) LossOption { return func(o *lossOptions) { o.reduction = r } }

// MeanOver divides the sum of the terms by count, in place of their own number. When a batch is split
// among several calls or processes, give each the count of the whole: their losses and gradients
// then add up to those of the mean, as separate means would not.
func MeanOver(count int) LossOption {
	return func(o *lossOptions) { o.count, o.counted = float64(count), true }
}

// IgnoreIndex sets the target that marks a row as not counting, which is otherwise -100.
func IgnoreIndex(target int) LossOption { return func(o *lossOptions) { o.ignore = int64(target) } }

// LabelSmoothing moves a share, from 0 to 1, of each target's probability to all classes equally.
func LabelSmoothing(share float64) LossOption { return func(o *lossOptions) { o.smoothing = share } }

// ClassWeights gives each class a weight. A mean then divides by the sum of the targets' weights.
func ClassWeights(weights *Tensor) LossOption { return func(o *lossOptions) { o.weights = weights } }

// LogTarget tells [KLDiv] that its target holds the logarithms of probabilities, as its input does.
func LogTarget() LossOption { return func(o *lossOptions) { o.logTarget = true } }

const defaultIgnore = -100

func (c call) lossOptions(opts []LossOption) lossOptions {
	o := lossOptions{ignore: defaultIgnore}
	applyOptions(c.opName(), &o, opts)
	switch c.accept(o.weights); {
	case o.reduction < ReduceMean || o.reduction > ReduceNone:
		c.fail(ErrArgument, "%d is not a reduction", o.reduction)
	case o.counted && (o.count < 0 || o.reduction != ReduceMean):
		c.fail(ErrArgument, "MeanOver needs a count of at least 0, and the reduction ReduceMean")
	case o.logTarget && c.opName() != klDiv:
		c.fail(ErrArgument, "LogTarget is an option of KLDiv")
	case !(o.smoothing >= 0 && o.smoothing <= 1):
		c.fail(ErrArgument, "label smoothing must be from 0 to 1, not %v", o.smoothing)
	}
	return o
}
