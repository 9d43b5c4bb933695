package builtin

import (
	"cmp"
	"iter"
	"math"
	"math/bits"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// maxListed is how many sequences with lengths of their own one launch takes. As arguments, the lengths need no upload.
const maxListed = 128

// These are their namesakes in attention.cu.
type (
	heads struct {
		first                   device.Ptr
		stride, count, width    int
		batchStride, headStride int
	}
	overScores struct {
		first   device.Ptr
		strides [4]int
	}
	listed struct{ place, keys, firstTile int32 }

	attentionArgs struct {
		q, k, v, out, outGrad, qGrad, kGrad, vGrad heads
		mask, bias, biasGrad                       overScores
		logSumExp, statistics                      device.Ptr
		scale, softCap, coarse, shrink, kept       float64
		stream, lastDropped                        uint64
		heads, group, nearest, farthest            int32
		packed, listed                             int32
		sequences                                  [maxListed]listed
	}
)

func headsOf(v *device.View) heads {
	return heads{v.First(), v.Strides[2], v.Sizes[2], v.Sizes[3], v.Strides[0], v.Strides[1]}
}

func overScoresOf(v *device.View) overScores {
	if v.Base == 0 {
		return overScores{}
	}
	return overScores{v.First(), [4]int(v.Strides[:])}
}

func argsOf(a *device.Attention) *attentionArgs {
	queries, keys := a.Q.Sizes[2], a.K.Sizes[2]
	args := &attentionArgs{
		q: headsOf(&a.Q), k: headsOf(&a.K), v: headsOf(&a.V), out: headsOf(&a.Out),
		mask: overScoresOf(&a.Mask), bias: overScoresOf(&a.Bias), logSumExp: a.LogSumExp.First(),
		scale: a.Scale, softCap: a.SoftCap, coarse: device.CoarseLogSumExp, shrink: math.Ldexp(1, -bits.Len(uint(keys))),
		heads: int32(a.Q.Sizes[1]), group: int32(a.Q.Sizes[1] / a.K.Sizes[1]), nearest: int32(-queries), farthest: int32(keys),
	}
	if a.SoftCap != 0 {
		args.scale /= a.SoftCap
	}
	if a.Window > 0 {
		args.nearest, args.farthest = int32(max(keys-queries-a.Window+1, -queries)), int32(min(keys-queries+a.Window-1, keys))
	}
	if a.Causal {
		args.farthest = int32(keys - queries)
	}
	if a.SequenceEnds != nil {
		args.packed = 1
	}
	if a.Dropout.P != 0 {
		args.setDropout(a.Dropout, a.Q.DType)
	}
	return args
}

// setDropout states dropout as a test of the random bits, of which a uniform number has only the top few.
func (args *attentionArgs) setDropout(d device.Dropout, element dtype.DType) {
	p, precision := float64(float32(d.P)), 24
	if element == dtype.Float64 {
		p, precision = d.P, 53
	}
	args.stream, args.lastDropped = ir.RandomState(d.Seed, d.First), max(uint64(math.Ceil(math.Ldexp(p, precision))), 1)<<(64-precision)-1
	if d.P < 1 {
		args.kept = 1 / (1 - d.P)
	}
}

// listsOf yields the sequences that have lengths of their own, longest first, in lists for one launch each. If there are none it yields nil.
func listsOf(a *device.Attention) iter.Seq[[]listed] {
	var all []listed
	for row, keys := range a.KeyLengths {
		all = append(all, listed{place: int32(row), keys: int32(keys)})
	}
	start := 0
	for _, end := range a.SequenceEnds {
		all, start = append(all, listed{place: int32(start), keys: int32(end - start)}), end
	}
	if all == nil {
		return slices.Values([][]listed{nil})
	}
	slices.SortFunc(all, func(x, y listed) int { return cmp.Compare(y.keys, x.keys) })
	return slices.Chunk(all, maxListed)
}

// list gives a launch its sequences, and returns the number of tiles in one head of their rows.
func (args *attentionArgs) list(sequences []listed, rows *device.View, tile int) (tiles int) {
	args.listed = int32(copy(args.sequences[:], sequences))
	if args.packed == 0 {
		return cmp.Or(len(sequences), rows.Sizes[0]) * layout.CeilDiv(rows.Sizes[2], tile)
	}
	for i, s := range sequences {
		args.sequences[i].firstTile = int32(tiles)
		tiles += layout.CeilDiv(int(s.keys), tile)
	}
	return tiles
}
