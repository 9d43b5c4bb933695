package kernels

import "github.com/slate/slate/kernel"

// These are the kernels of batch norm and group norm. An input is [blocks, channels, length], and what is known of
// its channels is [blocks, channels]. Those that take channelsLast run their lanes along the channels if it is set.

// eachOfPlanes visits every element of such an input.
func eachOfPlanes(k *kernel.Builder, channelsLast bool, visit func(b, c, i kernel.Range)) {
	b := k.Grid("blocks")
	if channelsLast {
		i := k.Grid("length")
		k.Tiles("channels", func(c kernel.Range) { visit(b, c, i) })
		return
	}
	c := k.Grid("channels")
	k.Tiles("length", func(i kernel.Range) { visit(b, c, i) })
}

func planes(k *kernel.Builder, name string) kernel.Tensor {
	return k.Tensor(name, "blocks", "channels", "length")
}

func perChannel(k *kernel.Builder, name string) kernel.Tensor {
	return k.Tensor(name, "blocks", "channels")
}

// ChannelAffine is y = (x - mean)·scale + bias.
var ChannelAffine = variants("channel_affine", func(k *kernel.Builder, channelsLast bool) {
	y, x := planes(k, "y"), planes(k, "x")
	mean, scale, bias := perChannel(k, "mean"), perChannel(k, "scale"), perChannel(k, "bias")
	eachOfPlanes(k, channelsLast, func(b, c, i kernel.Range) {
		y.Store(x.Load(b, c, i).Sub(mean.Load(b, c)).Mul(scale.Load(b, c)).Add(bias.Load(b, c)), b, c, i)
	})
})

// ChannelAffineGrad is dx = g·scale + (x - mean)·slope + offset. dx may be x or g.
var ChannelAffineGrad = variants("channel_affine_grad", func(k *kernel.Builder, channelsLast bool) {
	dx, x, g := planes(k, "dx"), planes(k, "x"), planes(k, "g")
	mean, scale, slope, offset := perChannel(k, "mean"), perChannel(k, "scale"), perChannel(k, "slope"), perChannel(k, "offset")
	eachOfPlanes(k, channelsLast, func(b, c, i kernel.Range) {
		throughMoments := x.Load(b, c, i).Sub(mean.Load(b, c)).Mul(slope.Load(b, c)).Add(offset.Load(b, c))
		dx.Store(g.Load(b, c, i).Mul(scale.Load(b, c)).Add(throughMoments), b, c, i)
	})
})

// A channel is summed in parts, which share out the work and keep each chain of additions short.
// The input is then [blocks, channels, parts, terms], and a result is [blocks, channels, parts].

// part is one program's place in such a sum.
type part struct {
	k            *kernel.Builder
	channelsLast bool
	b, c, p      kernel.Range
}

func eachPart(k *kernel.Builder, channelsLast bool, visit func(at part)) {
	b := k.Grid("blocks")
	if channelsLast {
		p := k.Grid("parts")
		k.Tiles("channels", func(c kernel.Range) { visit(part{k, true, b, c, p}) })
		return
	}
	p := k.Grid("parts")
	visit(part{k, false, b, k.Grid("channels"), p})
}

// sums returns the sums of two terms over the part.
func (at part) sums(terms func(t kernel.Range) (kernel.Value, kernel.Value)) (first, second kernel.Value) {
	k := at.k
	if !at.channelsLast {
		k.Tiles("terms", func(t kernel.Range) {
			u, v := terms(t)
			first, second = u.Sum(), v.Sum()
		})
		return first, second
	}
	us, vs := k.Var(k.Number(0)), k.Var(k.Number(0))
	k.Loop("terms", func(t kernel.Range) {
		u, v := terms(t)
		us.Set(us.Get().Add(u))
		vs.Set(vs.Get().Add(v))
	})
	return us.Get(), vs.Get()
}

func inParts(k *kernel.Builder, name string) kernel.Tensor {
	return k.Tensor(name, "blocks", "channels", "parts", "terms")
}

func perPart(k *kernel.Builder, name string) kernel.Tensor {
	return k.Tensor(name, "blocks", "channels", "parts")
}

// PartMoments takes mean, variance, x, and the first term of each part. Measured from that, the squares cancel little.
var PartMoments = variants("part_moments", func(k *kernel.Builder, channelsLast bool) {
	mean, variance, x, first := perPart(k, "mean"), perPart(k, "variance"), inParts(k, "x"), perPart(k, "first")
	eachPart(k, channelsLast, func(at part) {
		pivot := first.Load(at.b, at.c, at.p)
		sum, squares := at.sums(func(t kernel.Range) (kernel.Value, kernel.Value) {
			d := x.Load(at.b, at.c, at.p, t).Sub(pivot)
			return d, d.Square()
		})
		share := k.Size("terms").Float().Reciprocal()
		shift := sum.Mul(share)
		mean.Store(pivot.Add(shift), at.b, at.c, at.p)
		variance.Store(squares.Mul(share).Sub(shift.Square()).MaximumScalar(0), at.b, at.c, at.p)
	})
})

// PartGradSums takes the sums of g and of g·(x - mean), and then x, g and mean.
var PartGradSums = variants("part_grad_sums", func(k *kernel.Builder, channelsLast bool) {
	totals, dots := perPart(k, "total"), perPart(k, "dot")
	x, g, means := inParts(k, "x"), inParts(k, "g"), perChannel(k, "mean")
	eachPart(k, channelsLast, func(at part) {
		mean := means.Load(at.b, at.c)
		total, dot := at.sums(func(t kernel.Range) (kernel.Value, kernel.Value) {
			incoming := g.Load(at.b, at.c, at.p, t)
			return incoming, incoming.Mul(x.Load(at.b, at.c, at.p, t).Sub(mean))
		})
		totals.Store(total, at.b, at.c, at.p)
		dots.Store(dot, at.b, at.c, at.p)
	})
})

// MergeMoments takes the mean and the variance of each row, those of its parts, and the mean of its first part.
// The parts before the integer "whole" each hold the scalar "share" of the row, and the others "lastShare".
var MergeMoments = kernel.New("merge_moments", func(k *kernel.Builder) {
	mean, variance := k.Tensor("mean", "rows"), k.Tensor("variance", "rows")
	means, variances, first := k.Tensor("means", "rows", "parts"), k.Tensor("variances", "rows", "parts"), k.Tensor("first", "rows")
	whole, share, lastShare := k.IntScalar("whole"), k.Scalar("share"), k.Scalar("lastShare")
	weight := func(p kernel.Range) kernel.Value { return k.Where(p.Iota().Lt(whole), share, lastShare) }
	r := k.Grid("rows")
	pivot := first.Load(r)
	centre := pivot.Add(k.Sum("parts", func(p kernel.Range) kernel.Value { return means.Load(r, p).Sub(pivot).Mul(weight(p)) }))
	spread := k.Sum("parts", func(p kernel.Range) kernel.Value {
		return means.Load(r, p).Sub(centre).Square().Add(variances.Load(r, p)).Mul(weight(p))
	})
	mean.Store(centre, r)
	variance.Store(spread, r)
})

// ChannelScale takes inverse, which is 1/√(variance + eps), and scale, which is that times weight; then variance and weight.
var ChannelScale = kernel.New("channel_scale", func(k *kernel.Builder) {
	inverse, scale, variance, weight := perChannel(k, "inverse"), perChannel(k, "scale"), perChannel(k, "variance"), k.Tensor("weight", "channels")
	b, eps := k.Grid("blocks"), k.Scalar("eps")
	k.Tiles("channels", func(c kernel.Range) {
		factor, w := variance.Load(b, c).Add(eps).Rsqrt(), weight.Load(c)
		inverse.Store(factor, b, c)
		scale.Store(factor.Mul(w), b, c)
	})
})

// MomentsGrad finds the slope and the offset of [ChannelAffineGrad], and the gradient of the weight, from the sums of
// [PartGradSums] and the results of [ChannelScale]. Each is [blocks, groups, members]. A group has the scalar "count" elements.
var MomentsGrad = kernel.New("moments_grad", func(k *kernel.Builder) {
	declare := func(name string) kernel.Tensor { return k.Tensor(name, "blocks", "groups", "members") }
	slope, offset, dweight := declare("slope"), declare("offset"), declare("dweight")
	totals, dots, inverse, scale := declare("total"), declare("dot"), declare("inverse"), declare("scale")
	b, g, share := k.Grid("blocks"), k.Grid("groups"), k.Scalar("count").Reciprocal().Neg()
	var total, dot kernel.Value
	k.Tiles("members", func(m kernel.Range) {
		total, dot = totals.Load(b, g, m).Mul(scale.Load(b, g, m)).Sum(), dots.Load(b, g, m).Mul(scale.Load(b, g, m)).Sum()
	})
	k.Tiles("members", func(m kernel.Range) {
		factor, own := inverse.Load(b, g, m), dots.Load(b, g, m)
		slope.Store(dot.Mul(share).Mul(factor).Mul(factor), b, g, m)
		offset.Store(total.Mul(share), b, g, m)
		dweight.Store(own.Mul(factor), b, g, m)
	})
})

// TrackMoments takes a running mean and variance, a count of batches if they are counted, and the mean and the variance
// of a batch. It moves the former by the scalar "momentum", after multiplying the batch's variance by "correction".
var TrackMoments = variants("track_moments", func(k *kernel.Builder, counted bool) {
	runningMean, runningVariance := k.Tensor("running_mean", "channels"), k.Tensor("running_var", "channels")
	if counted {
		batches := k.Tensor("num_batches_tracked")
		batches.Store(batches.Load().AddScalar(1))
	}
	mean, variance := k.Tensor("mean", "channels"), k.Tensor("variance", "channels")
	momentum, correction := k.Scalar("momentum"), k.Scalar("correction")
	k.Tiles("channels", func(c kernel.Range) {
		move := func(running kernel.Tensor, to kernel.Value) {
			kept := running.Load(c).Float().Mul(k.Number(1).Sub(momentum))
			running.Store(kept.Add(to.Mul(momentum)).CastLike(running), c)
		}
		move(runningMean, mean.Load(c).Float())
		move(runningVariance, variance.Load(c).Float().Mul(correction))
	})
})
