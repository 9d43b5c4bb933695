package tensor

import (
	"slices"

	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
)

// planes is how the kernels of a batch norm or a group norm see a batch [N, C, ...], and sum its channels.
type planes struct {
	dense        *layout.Layout // of the batch: row-major, or with its channels last
	l            layout.Layout  // the same memory as [blocks, channels, length]
	channelsLast bool
	perItem      bool // each item of the batch is summed by itself
	// A sum is [sets, channels]: there is a set for each item, or one for all.
	sets, channels int
}

func (s *Scope) planesOf(l *layout.Layout, perItem bool) planes {
	items, channels, length := l.Sizes[0], l.Sizes[1], product(l.Shape()[2:])
	p := planes{channelsLast: l.IsChannelsLast() || length == 1, perItem: perItem, sets: 1, channels: channels}
	p.dense = s.denseLayout(p.channelsLast, l.Shape()...)
	switch {
	case !p.channelsLast:
		p.l = layout.RowMajor(items, channels, length)
	case perItem:
		p.l = layout.RowMajor(items, length, channels).Transpose(1, 2)
	default:
		p.l = layout.RowMajor(1, items*length, channels).Transpose(1, 2)
	}
	if perItem {
		p.sets = items
	}
	return p
}

func (s *Scope) denseLayout(channelsLast bool, shape ...int) *layout.Layout {
	if channelsLast {
		return s.channelsLast(shape...)
	}
	return s.rowMajor(shape...)
}

// viewThrough returns, outside autograd, the view l of memory in which t has the layout dense. It copies t if it must.
func viewThrough(t *Tensor, dense *layout.Layout, l layout.Layout) *Tensor {
	moved := *dense
	if moved.Offset = t.l.Offset; !t.l.Same(&moved) {
		t = t.scope.allocate(t.dtype, dense, -1).assign(t)
	}
	l.Offset = t.l.Offset
	return t.values().at(l)
}

// view returns the values of a batch as [blocks, channels, length].
func (p planes) view(t *Tensor) *Tensor { return viewThrough(t, p.dense, p.l) }

// broadcast returns t, which is [sets, channels] or [channels], as [blocks, channels].
func (p planes) broadcast(t *Tensor) *Tensor { return t.Expand(p.l.Sizes[0], p.channels) }

// alongChannels returns a view of an element for each channel that broadcasts against the batch.
func (p planes) alongChannels(t *Tensor) *Tensor {
	shape := slices.Repeat([]int{1}, p.dense.Rank)
	shape[1] = p.channels
	return t.View(shape...)
}

func (p planes) allButChannels() []int {
	dims := []int{0}
	for d := 2; d < p.dense.Rank; d++ {
		dims = append(dims, d)
	}
	return dims
}

// Where the channels are last, one lane sums a part. A GPU needs about gpuParts of those in all to be busy.
const (
	shortestPart, longestPart = 16, 128
	gpuParts                  = 1 << 19
)

// partLength returns how many terms of a channel are summed together. It divides their count if it nearly can.
func (p planes) partLength(onCPU bool) int {
	length, most := p.l.Sizes[2], runAlong
	if p.channelsLast {
		if most = longestPart; !onCPU {
			most = min(max(p.l.Len()/gpuParts, shortestPart), 2*longestPart)
		}
	}
	for n := most; n > most/2; n-- {
		if length%n == 0 {
			return n
		}
	}
	return min(most, length)
}

// sumParts has launch fill two results for each part of each channel, given a function that cuts a view into those parts.
// It returns them as [2, sets·channels, parts]. Each has run terms, but that the last few may have fewer.
func (p planes) sumParts(x *Tensor, launch func(first, second *Tensor, cut func(*Tensor) *Tensor)) (results *Tensor, run int) {
	s, blocks, length := x.scope, p.l.Sizes[0], p.l.Sizes[2]
	run = p.partLength(s.Device().IsCPU())
	results = s.empty(wide(x.dtype), 2, layout.CeilDiv(length, run), blocks, p.channels)
	sum := func(firstPart, parts, terms int) {
		out := results.Narrow(1, firstPart, parts).Permute(0, 2, 3, 1)
		launch(out.Select(0, 0), out.Select(0, 1), func(t *Tensor) *Tensor {
			return t.Narrow(2, firstPart*run, parts*terms).View(blocks, p.channels, parts, terms)
		})
	}
	if sum(0, length/run, run); length%run != 0 {
		sum(length/run, 1, length%run)
	}
	return results.View(2, -1, p.sets*p.channels).T(), run
}

// partMoments are the means and the variances, [rows, parts], of the parts of some rows. The first
// so many parts each hold one share of a row's elements, and the rest another.
type partMoments struct {
	means, variances *Tensor
	whole            int
	share, lastShare float64
}

// moments returns the moments of parts of each group of so many neighbouring channels, with a row for each group of each set.
func (p planes) moments(x *Tensor, members int) partMoments {
	s := x.scope
	if x.l.Len() == 0 {
		zeros := Zeros(s, wide(x.dtype), p.sets*p.channels/members, 1)
		return partMoments{means: zeros, variances: zeros}
	}
	parts, run := p.sumParts(x, func(means, variances *Tensor, cut func(*Tensor) *Tensor) {
		terms := cut(x)
		s.launch(kernels.PartMoments(p.channelsLast), means, variances, terms, terms.Select(3, 0))
	})
	length, blocks := p.l.Sizes[2], p.l.Sizes[0]/p.sets
	count := float64(length * blocks)
	m := partMoments{parts.Select(0, 0), parts.Select(0, 1), length / run * blocks, float64(run) / count, float64(length%run) / count}
	if members > 1 {
		mean, variance := m.merge(kernels.MergeMoments(false))
		m = partMoments{mean.View(-1, members), variance.View(-1, members), members, 1 / float64(members), 0}
	}
	return m
}

// merge returns the moments of each row, from a variant of the kernel and the further tensors that it takes.
func (m partMoments) merge(k *kernel.Kernel, more ...*Tensor) (mean, variance *Tensor) {
	s, rows := m.means.scope, m.means.Size(0)
	mean, variance = s.empty(m.means.dtype, rows), s.empty(m.means.dtype, rows)
	k = k.WithInt("whole", int64(m.whole)).With("share", m.share).With("lastShare", m.lastShare)
	s.launch(k, append([]*Tensor{mean, variance, m.means, m.variances, m.means.Select(1, 0)}, more...)...)
	return mean, variance
}

// gradSums returns the sums of g and of g·(x - mean) over parts of each channel, as [2, sets·channels, parts].
func (p planes) gradSums(x, g, mean *Tensor) *Tensor {
	s := x.scope
	if x.l.Len() == 0 {
		return Zeros(s, mean.dtype, 2, p.sets*p.channels, 1)
	}
	parts, _ := p.sumParts(x, func(totals, dots *Tensor, cut func(*Tensor) *Tensor) {
		s.launch(kernels.PartGradSums(p.channelsLast), totals, dots, cut(x), cut(g), mean)
	})
	return parts
}
