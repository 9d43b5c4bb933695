// Package split is attention for a few queries over a long cache. The queries alone would leave most
// of a GPU idle, so their keys are cut into parts, a program attends to each, and a second kernel merges those.
//
// Nothing that is compiled depends on the number of keys.
package split

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
)

const (
	// Up to this many queries, a program for each beats a tile of queries that is almost empty.
	maxQueries = 8
	maxWidth   = 256
	maxParts   = 64
	// keyTile divides the length of a part.
	keyTile = 64
	// fewestKeys is the size from which a dimension's kernel no longer depends on it.
	fewestKeys = 256
)

// Suits reports whether a has few enough queries, and heads that fit a tile.
func Suits(a *device.Attention) bool {
	return a.Q.Sizes[2] <= maxQueries && max(a.K.Sizes[3], a.V.Sizes[3]) <= maxWidth
}

// Attention queues the forward pass, with about so many programs in all.
func Attention(q device.Queue, scratch device.Allocator, a *device.Attention, programs int) error {
	batch, heads, queries, width := a.Q.Sizes[0], a.Q.Sizes[1], a.Q.Sizes[2], a.V.Sizes[3]
	parts := min(max(programs/(batch*a.K.Sizes[1]*queries), 1), maxParts)
	parts = 1 << (bits.Len(uint(parts)) - 1)
	f := form{a.SoftCap != 0, a.Bias.Base != 0, a.Mask.Base != 0, a.Dropout.P != 0, a.KeyLengths != nil || a.SequenceEnds != nil}

	wide, rows := a.LogSumExp.DType, layout.RowMajor(batch, heads, queries, parts)
	statisticBytes := layout.RoundUp(rows.Len()*wide.Size(), 16)
	var bounds []int64
	if f.listed {
		bounds = boundsOf(a)
	}
	return arena.Borrow(scratch, (2+width)*statisticBytes+8*len(bounds), func(base device.Ptr) error {
		at := func(statistics int) device.Ptr { return base + device.Ptr(statistics*statisticBytes) }
		peaks, sums := device.View{Base: at(0), DType: wide, Layout: rows}, device.View{Base: at(1), DType: wide, Layout: rows}
		mixes := device.View{Base: at(2), DType: wide, Layout: layout.RowMajor(batch, heads, queries, parts, width)}

		shared := a.K.Sizes[1]
		args := append(make([]device.View, 0, 10),
			grouped(&mixes, shared), grouped(&peaks, shared), grouped(&sums, shared), grouped(&a.Q, shared), stretched(a.K, 2), stretched(a.V, 2))
		if f.listed {
			firsts := device.View{Base: at(2 + width), DType: dtype.Int64, Layout: layout.RowMajor(batch, queries)}
			ends := firsts
			ends.Offset, args = batch*queries, append(args, firsts)
			args = append(args, ends)
			if err := q.Upload(firsts.Base, unsafe.Slice((*byte)(unsafe.Pointer(&bounds[0])), 8*len(bounds))); err != nil {
				return err
			}
		}
		for _, v := range []*device.View{&a.Bias, &a.Mask} {
			if v.Base != 0 {
				args = append(args, stretched(grouped(v, shared), 4))
			}
		}
		scalars := scalarsOf(a, parts)
		if err := launch(q, attendPart(f), scalars[:], args); err != nil {
			return err
		}
		kept := 0.0
		if a.Dropout.P < 1 {
			kept = 1 / (1 - a.Dropout.P)
		}
		return launch(q, mergeParts, []ir.Number{scalars[shrink], {Float: kept}}, append(args[:0], a.Out, a.LogSumExp, mixes, peaks, sums))
	})
}

// boundsOf returns the first key that each query sees, and then the end of those for each.
func boundsOf(a *device.Attention) []int64 {
	var firsts, ends []int64
	for batch := range a.Q.Sizes[0] {
		for query := range a.Q.Sizes[2] {
			first, end := a.Visible(batch, query)
			firsts, ends = append(firsts, int64(first)), append(ends, int64(end))
		}
	}
	return slices.Concat(firsts, ends)
}

func scalarsOf(a *device.Attention, parts int) (s [scalarCount]ir.Number) {
	queries, keys := a.Q.Sizes[2], a.K.Sizes[2]
	// Query i sees the keys from i + near to i + far.
	near, far := -queries, keys
	if a.Window > 0 {
		near, far = keys-queries-a.Window+1, keys-queries+a.Window-1
	}
	if a.Causal {
		far = keys - queries
	}
	s[nearest].Int, s[farthest].Int, s[keyCount].Int = int64(near), int64(far), int64(keys)
	s[partLength].Int = int64(layout.RoundUp(layout.CeilDiv(min(far-near+1, keys), parts), keyTile))
	if s[scale].Float, s[softCap].Float = a.Scale, a.SoftCap; a.SoftCap != 0 {
		s[scale].Float /= a.SoftCap
	}
	// A power of 2 on every weight lets a weighted sum overflow only if the mean does. No sum of float16 can.
	if s[shrink].Float = 1; a.V.DType != dtype.Float16 {
		s[shrink].Float = math.Ldexp(1, -bits.Len(uint(keys)))
	}
	s[dropShare].Float, s[seed].Int, s[firstDraw].Int = a.Dropout.P, a.Dropout.Seed, a.Dropout.First
	return s
}

// grouped cuts the heads of v, its second dimension, into so many groups.
func grouped(v *device.View, groups int) device.View {
	g := *v
	copy(g.Sizes[2:], v.Sizes[1:])
	copy(g.Strides[2:], v.Strides[1:])
	g.Rank++
	g.Sizes[1], g.Sizes[2] = groups, v.Sizes[1]/groups
	g.Strides[1] *= g.Sizes[2]
	return g
}

// stretched gives v at least fewestKeys along an axis. The kernel's own bounds keep it from those that do not exist.
func stretched(v device.View, axis int) device.View {
	v.Sizes[axis] = max(v.Sizes[axis], fewestKeys)
	return v
}

func launch(q device.Queue, k *kernel.Kernel, scalars []ir.Number, args []device.View) error {
	l, err := device.NewLaunch((*ir.Handle)(k), scalars, args)
	if err != nil {
		return err
	}
	return q.Launch(l)
}
