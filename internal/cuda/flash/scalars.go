package flash

import (
	"math"
	"math/bits"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/kernel"
)

// scalars are the numbers that every pass takes, as values of a kernel or of a launch.
type scalars[T kernel.Value | ir.Number] struct {
	first, end T // query i sees the keys from i + first up to i + end
	partLength T

	// A dot product is multiplied by inner, capped, multiplied by outer and added to the bias, as far as the
	// form has those steps. Scale times that is its score, whose derivative, with boost, is slope times that of the cap.
	inner, outer, scale, slope T
	// shrink is a power of 2 on every weight, so that a weighted sum overflows only if the mean does.
	shrink, log2Shrink T

	seed, counter, dropout T
	kept, boost            T // 1 - dropout, and its inverse or 0
}

// each visits them in the order of their declaration.
func (s *scalars[T]) each(visit func(name string, integer bool, value *T)) {
	visit("first", true, &s.first)
	visit("end", true, &s.end)
	visit("partLength", true, &s.partLength)
	visit("inner", false, &s.inner)
	visit("outer", false, &s.outer)
	visit("scale", false, &s.scale)
	visit("slope", false, &s.slope)
	visit("shrink", false, &s.shrink)
	visit("log2Shrink", false, &s.log2Shrink)
	visit("seed", true, &s.seed)
	visit("counter", true, &s.counter)
	visit("dropout", false, &s.dropout)
	visit("kept", false, &s.kept)
	visit("boost", false, &s.boost)
}

func declareScalars(k *kernel.Builder) (s scalars[kernel.Value]) {
	s.each(func(name string, integer bool, value *kernel.Value) {
		if integer {
			*value = k.IntScalar(name)
		} else {
			*value = k.Scalar(name)
		}
	})
	return s
}

func scalarsOf(a *device.Attention, f form) (s scalars[ir.Number]) {
	queries, keys := int64(a.Q.Sizes[2]), int64(a.K.Sizes[2])
	s.end.Int = keys
	if a.Window > 0 {
		s.first.Int, s.end.Int = keys-queries-int64(a.Window)+1, keys-queries+int64(a.Window)
	}
	if a.Causal {
		s.end.Int = keys - queries + 1
	}

	switch s.scale.Float, s.slope.Float = a.Scale, a.Scale; {
	case f.capped:
		s.inner.Float, s.scale.Float = a.Scale/a.SoftCap, a.SoftCap
	case f.signed && f.rounded(a.Scale) == 0:
		s.scale.Float = 1
	case f.signed:
		s.inner.Float, s.scale.Float = -1, -a.Scale
	}
	if f.biased {
		s.outer.Float, s.scale.Float = s.scale.Float, 1
	}
	if f.element != dtype.Float16 { // which would lose small weights, and whose sums cannot overflow
		s.log2Shrink.Float = -float64(bits.Len64(uint64(keys)))
	}
	s.shrink.Float = math.Exp2(s.log2Shrink.Float)

	s.seed.Int, s.counter.Int, s.dropout.Float = a.Dropout.Seed, a.Dropout.First, a.Dropout.P
	if a.Dropout.P < 1 {
		s.kept.Float, s.boost.Float = 1-a.Dropout.P, 1/(1-a.Dropout.P)
	}
	s.slope.Float *= s.boost.Float
	return s
}
