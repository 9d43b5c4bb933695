package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
)

// BatchNorm returns y = (t - mean)/√(variance + eps)·weight + bias for t of shape [N, C, ...], where mean and variance
// are those of each channel over the whole batch. The weight and the bias are [C], or nil.
//
// It also returns those statistics, which track no gradient and are float32 for a half type. The variance
// divides by the count of elements, not by one less. The layer nn.BatchNorm keeps running averages of them.
//
// If a later op saves y, it is computed again in the backward in place of being kept. It has its channels last if t does.
func (t *Tensor) BatchNorm(weight, bias *Tensor, eps float64) (y, mean, variance *Tensor) {
	c := begin("BatchNorm", t)
	defer c.end()
	n := c.channelNorm(t, 0, eps, weight, bias)
	if n.count == 1 {
		c.fail(ErrShape, "a channel needs more than one element to have a variance: use a larger batch, or BatchNormEval")
	}
	y, mean, variance = n.apply(c, t, weight, bias, nil, nil)
	return c.yield(y), c.yield(mean.fresh()), c.yield(variance.fresh())
}

// BatchNormEval is [Tensor.BatchNorm] with a mean and a variance that are given, each [C]. They must track no gradient.
func (t *Tensor) BatchNormEval(mean, variance, weight, bias *Tensor, eps float64) *Tensor {
	c := begin("BatchNormEval", t)
	defer c.end()
	n := c.channelNorm(t, 0, eps, mean, variance, weight, bias)
	refuseNil("BatchNormEval", "the mean or the variance", mean == nil || variance == nil)
	if c.recording(mean, variance) {
		c.fail(ErrNoGradient, "the mean and the variance get no gradient, but one of them tracks one: Detach it")
	}
	n.given = true
	y, _, _ := n.apply(c, t, weight, bias, n.statistic(mean), n.statistic(variance))
	return c.yield(y)
}

// GroupNorm is [Tensor.BatchNorm] with the statistics of each item of the batch, over each of so many groups of
// neighbouring channels. With a group for each channel it is an instance norm.
func (t *Tensor) GroupNorm(groups int, weight, bias *Tensor, eps float64) *Tensor {
	c := begin("GroupNorm", t)
	defer c.end()
	if groups < 1 {
		c.fail(ErrArgument, "there must be at least 1 group, not %d", groups)
	}
	y, _, _ := c.channelNorm(t, groups, eps, weight, bias).apply(c, t, weight, bias, nil, nil)
	return c.yield(y)
}

// channelNorm is one call of a batch norm or a group norm.
type channelNorm struct {
	planes
	groups, members int // the channels of a group share their statistics
	count           int // of the elements that do
	given           bool
	eps             float64
	wide            dtype.DType
}

// channelNorm checks the operands of a group norm or, if there are no groups, of a batch norm.
func (c call) channelNorm(t *Tensor, groups int, eps float64, vectors ...*Tensor) channelNorm {
	c.accept(vectors...)
	c.mustBeFloat(append([]*Tensor{t}, vectors...)...)
	if t.l.Rank < 2 {
		c.fail(ErrShape, "the input must be [batch, channels, ...]")
	}
	channels := t.l.Sizes[1]
	for _, v := range vectors {
		if v != nil && !slices.Equal(v.l.Shape(), []int{channels}) {
			c.fail(ErrShape, "a weight, a bias or a statistic must be a vector with an element for each of the %d channels", channels)
		}
	}
	if groups > 0 && channels%groups != 0 {
		c.fail(ErrShape, "%d channels do not divide into %d groups", channels, groups)
	}
	if !(eps >= 0) {
		c.fail(ErrArgument, "eps must not be negative, but is %v", eps)
	}
	n := channelNorm{planes: c.planesOf(t.l, groups > 0), groups: channels, members: 1, eps: eps, wide: wide(t.dtype)}
	if groups > 0 && channels > 0 {
		n.groups, n.members = groups, channels/groups
	}
	n.count = t.l.Len() / max(n.sets*n.groups, 1)
	return n
}

// statistic returns the values of a vector in the type that the kernels compute in.
func (n channelNorm) statistic(t *Tensor) *Tensor { return t.values().To(n.wide) }

// vector is statistic for a weight or a bias, which has the usual value if it is nil.
func (n channelNorm) vector(s *Scope, t *Tensor, usual float64) *Tensor {
	if t == nil {
		return s.empty(n.wide, n.channels).fill(usual)
	}
	return n.statistic(t)
}

// forEachChannel returns a statistic of each group as [sets, channels].
func (n channelNorm) forEachChannel(t *Tensor) *Tensor {
	if n.members > 1 {
		t = t.View(n.sets, n.groups, 1).Expand(n.sets, n.groups, n.members)
	}
	return t.Reshape(n.sets, n.channels)
}

// apply returns the result and the statistics, which it finds unless they are given.
func (n channelNorm) apply(c call, t, weight, bias, mean, variance *Tensor) (_, _, _ *Tensor) {
	d := c.record(n.backward, t, weight, bias)
	x := n.view(t)
	inverse, scale := c.empty(n.wide, n.sets, n.channels), c.empty(n.wide, n.sets, n.channels)
	mean, variance = n.measure(x, n.vector(c.Scope, weight, 1), mean, variance, inverse, scale)
	centre := n.forEachChannel(mean)
	shift := n.vector(c.Scope, bias, 0)
	normalise := func() *Tensor {
		y := c.allocate(t.dtype, n.dense, -1)
		c.launch(kernels.ChannelAffine(n.channelsLast), y.at(n.l), x, n.broadcast(centre), n.broadcast(scale), n.broadcast(shift))
		return y
	}
	keepsInput := !n.given || d.needs(1)
	d.saveIf(keepsInput, t)
	d.save(weight, centre, inverse, scale)
	if keepsInput {
		return d.output(d.recomputable(normalise)), mean, variance
	}
	return d.output(normalise()), mean, variance
}

// measure returns the statistics, which it finds unless they are given, and fills inverse and scale from them.
func (n channelNorm) measure(x, weight, mean, variance, inverse, scale *Tensor) (_, _ *Tensor) {
	frame := x.scope.temporaries()
	defer frame.end()
	switch {
	case n.perItem:
		mean, variance = n.moments(x, n.members).merge(kernels.MergeMoments(false))
		fallthrough
	case n.given:
		x.scope.launch(kernels.ChannelScale.With("eps", n.eps), inverse, scale, n.forEachChannel(variance), weight)
	default:
		mean, variance = n.moments(x, 1).merge(kernels.MergeMoments(true).With("eps", n.eps), inverse.Squeeze(0), scale.Squeeze(0), weight)
	}
	return frame.keep(mean), frame.keep(variance)
}

func (n channelNorm) backward(b *backprop) {
	if b.recorded() {
		n.plainBackward(b)
		return
	}
	grad, input, mean, inverse, scale := b.grad(0), b.saved(0), b.saved(2), b.saved(3), b.saved(4)
	if n.given && b.needs(0) {
		b.give(0, b.allocate(grad.dtype, n.dense, -1).assign(grad).MulInPlace(n.alongChannels(scale)))
	}
	if input == nil {
		if b.needs(2) {
			b.give(2, widened(grad).Sum(n.allButChannels()...))
		}
		return
	}
	slope, offset := n.sumsBackward(b, input, grad, mean, inverse, scale)
	if n.given || !b.needs(0) {
		return
	}
	var dx *Tensor
	if input.l.Same(n.dense) {
		if dx = b.reuse(input); dx != nil {
			input = dx
		}
	}
	if dx == nil {
		dx = b.allocate(input.dtype, n.dense, -1)
	}
	b.launch(kernels.ChannelAffineGrad(n.channelsLast), dx.at(n.l), n.view(input), n.view(grad),
		n.broadcast(mean), n.broadcast(scale), n.broadcast(slope), n.broadcast(offset))
	b.give(0, dx)
}

// sumsBackward gives the gradients of the weight and the bias. It returns what the statistics add to that of the input.
func (n channelNorm) sumsBackward(b *backprop, input, grad, mean, inverse, scale *Tensor) (slope, offset *Tensor) {
	frame := b.temporaries()
	defer frame.end()
	sums, shape := n.gradSums(n.view(input), n.view(grad), n.broadcast(mean)), []int{n.sets * n.groups}
	if n.members > 1 {
		parts := sums
		sums, shape = b.empty(n.wide, 2, shape[0], n.members), append(shape, n.members)
		b.launch(kernels.SumAlong(false), sums.View(2, n.sets*n.channels), parts)
	}
	each := func() *Tensor { return b.emptyLike(scale, n.wide) }
	slope, offset, dweight, dbias := each(), each(), each(), each()
	b.launch(kernels.MomentsGrad(n.members == 1).With("count", float64(max(n.count, 1))),
		slope.View(shape...), offset.View(shape...), dweight.View(shape...), dbias.View(shape...),
		sums.Select(0, 0), sums.Select(0, 1), inverse.View(shape...), scale.View(shape...))
	for i, terms := range []*Tensor{dweight, dbias} {
		if n.sets == 1 {
			b.give(1+i, terms.View(n.channels))
		} else if b.needs(1 + i) {
			b.give(1+i, terms.Sum(0))
		}
	}
	return frame.keep(slope), frame.keep(offset)
}

// plainBackward is the derivative in recorded ops.
func (n channelNorm) plainBackward(b *backprop) {
	shape := n.dense.Shape()
	grouped := func(t *Tensor) *Tensor {
		return widened(t).Reshape(shape[0], n.groups, n.members, product(shape[2:]))
	}
	perChannel := func(t *Tensor) *Tensor { return t.To(n.wide).Reshape(n.groups, n.members, 1) }
	dims := []int{2, 3}
	if !n.perItem {
		dims = append(dims, 0)
	}
	g := grouped(b.grad(0))
	weighted := g
	if weight := b.saved(1); weight != nil {
		weighted = g.Mul(perChannel(weight))
	}
	var unit, dx *Tensor
	if n.given {
		inverse := perChannel(b.saved(3))
		if dx = weighted.Mul(inverse); b.needs(1) {
			unit = grouped(b.saved(0)).Sub(perChannel(b.saved(2))).Mul(inverse)
		}
	} else {
		x := grouped(b.saved(0))
		x = x.Sub(x.MeanKeepDim(dims...))
		inverse := x.Square().MeanKeepDim(dims...).AddScalar(n.eps).Rsqrt()
		unit = x.Mul(inverse)
		dx = weighted.Sub(weighted.MeanKeepDim(dims...)).Sub(unit.Mul(weighted.Mul(unit).MeanKeepDim(dims...))).Mul(inverse)
	}
	b.give(0, dx.Reshape(shape...))
	if b.needs(1) {
		b.give(1, g.Mul(unit).Sum(0, 3).View(n.channels))
	}
	if b.needs(2) {
		b.give(2, g.Sum(0, 3).View(n.channels))
	}
}
