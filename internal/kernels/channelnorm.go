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

// MergeMoments takes the mean and the variance of each row, those of its parts, and the mean of its first part. The parts
// before the integer "whole" each hold the scalar "share" of the row, and the others "lastShare". The variant that scales goes
// on to do what [ChannelScale] does, and takes inverse, scale and weight too.
var MergeMoments = variants("merge_moments", func(k *kernel.Builder, scales bool) {
	mean, variance := k.Tensor("mean", "rows"), k.Tensor("variance", "rows")
	means, variances, first := k.Tensor("means", "rows", "parts"), k.Tensor("variances", "rows", "parts"), k.Tensor("first", "rows")
	whole, share, lastShare := k.IntScalar("whole"), k.Scalar("share"), k.Scalar("lastShare")
	r := k.Grid("rows")
	pivot := first.Load(r)
	var shift, squares kernel.Value
	k.Tiles("parts", func(p kernel.Range) {
		d, weight := means.Load(r, p).Sub(pivot), k.Where(p.Iota().Lt(whole), share, lastShare)
		shift, squares = d.Mul(weight).Sum(), d.Square().Add(variances.Load(r, p)).Mul(weight).Sum()
	})
	spread := squares.Sub(shift.Square()).MaximumScalar(0)
	mean.Store(pivot.Add(shift), r)
	if variance.Store(spread, r); scales {
		storeScale(k, k.Tensor("inverse", "rows"), k.Tensor("scale", "rows"), spread, k.Tensor("weight", "rows").Load(r), r)
	}
})

// ChannelScale takes inverse, which is 1/√(variance + eps), and scale, which is that times weight; then variance and weight.
var ChannelScale = kernel.New("channel_scale", func(k *kernel.Builder) {
	inverse, scale, variance, weight := perChannel(k, "inverse"), perChannel(k, "scale"), perChannel(k, "variance"), k.Tensor("weight", "channels")
	b := k.Grid("blocks")
	k.Tiles("channels", func(c kernel.Range) { storeScale(k, inverse, scale, variance.Load(b, c), weight.Load(c), b, c) })
})

func storeScale(k *kernel.Builder, inverse, scale kernel.Tensor, variance, weight kernel.Value, at ...kernel.Index) {
	factor := variance.Add(k.Scalar("eps")).Rsqrt()
	inverse.Store(factor, at...)
	scale.Store(factor.Mul(weight), at...)
}

// MomentsGrad finds the slope and the offset of [ChannelAffineGrad] and the gradients of the weight and the bias, from the sums of
// [PartGradSums] and the results of [ChannelScale]. A group has the scalar "count" elements. All are [groups, members],
// unless the variant is for single channels: then the sums are [groups, parts], and the others [groups].
var MomentsGrad = variants("moments_grad", func(k *kernel.Builder, single bool) {
	dims := []string{"groups", "members"}
	if single {
		dims = dims[:1]
	}
	slope, offset, dweight, dbias := k.Tensor("slope", dims...), k.Tensor("offset", dims...), k.Tensor("dweight", dims...), k.Tensor("dbias", dims...)
	totals, dots := k.Tensor("total", "groups", "members"), k.Tensor("dot", "groups", "members")
	inverse, scale := k.Tensor("inverse", dims...), k.Tensor("scale", dims...)
	g, share := k.Grid("groups"), k.Scalar("count").Reciprocal().Neg()
	var total, dot kernel.Value // of the group
	store := func(weight, ownTotal, ownDot kernel.Value, at ...kernel.Index) {
		factor := inverse.Load(at...)
		slope.Store(dot.Mul(weight).Mul(factor).Mul(factor), at...)
		offset.Store(total.Mul(weight), at...)
		dweight.Store(ownDot.Mul(factor), at...)
		dbias.Store(ownTotal, at...)
	}
	k.Tiles("members", func(m kernel.Range) {
		if total, dot = totals.Load(g, m), dots.Load(g, m); !single {
			total, dot = total.Mul(scale.Load(g, m)), dot.Mul(scale.Load(g, m))
		}
		total, dot = total.Sum(), dot.Sum()
	})
	if single {
		store(share.Mul(scale.Load(g)), total, dot, g)
		return
	}
	k.Tiles("members", func(m kernel.Range) { store(share, totals.Load(g, m), dots.Load(g, m), g, m) })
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
