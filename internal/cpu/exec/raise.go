package exec

import (
	"math"
	"sync/atomic"

	"github.com/slate/slate/internal/cpu/vec"
)

// raisers are the movers of an atomic maximum. Its result does not depend on the order, so any workers may meet at an element.
var raisers = [...]mover{
	vec.F32: raise32(func(a, b uint32) uint32 {
		return math.Float32bits(max(math.Float32frombits(a), math.Float32frombits(b)))
	}),
	vec.I32: raise32(func(a, b uint32) uint32 { return uint32(max(int32(a), int32(b))) }),
	vec.F64: raise64(func(a, b uint64) uint64 {
		return math.Float64bits(max(math.Float64frombits(a), math.Float64frombits(b)))
	}),
	vec.I64: raise64(func(a, b uint64) uint64 { return uint64(max(int64(a), int64(b))) }),
}

func raise32(larger func(a, b uint32) uint32) mover {
	return raiser(atomic.LoadUint32, atomic.CompareAndSwapUint32, larger)
}

func raise64(larger func(a, b uint64) uint64) mover {
	return raiser(atomic.LoadUint64, atomic.CompareAndSwapUint64, larger)
}

func raiser[T uint32 | uint64](load func(*T) T, swap func(at *T, old, now T) bool, larger func(a, b T) T) mover {
	return func(tensor, row vec.Operand, offsets []int) {
		for i, offset := range offsets {
			for done := offset == skipped; !done; {
				element := vec.At[T](tensor, offset)
				old := load(element)
				now := larger(old, *vec.At[T](row, i))
				done = now == old || swap(element, old, now)
			}
		}
	}
}
