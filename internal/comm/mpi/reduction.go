package mpi

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/storage"
)

// reduction is how MPI can compute what a call asks for.
//
// It has no half types, and its vectorised sum of bytes saturates where a tensor's wraps.
// So elements narrower than 32 bits travel in a wider type, the carrier, and are rounded once.
type reduction struct {
	dtype, carrier dtype.DType
	datatype, op   uintptr
	divisor        int
}

func reductionFor(c comm.Call, ranks int) reduction {
	r := reduction{dtype: c.DType, op: opSum, divisor: 1}
	switch c.Op {
	case comm.Mean:
		r.divisor = ranks
	case comm.Min:
		r.op = opMin
	case comm.Max:
		r.op = opMax
	}
	switch {
	case c.DType == dtype.Float64:
		r.carrier, r.datatype = dtype.Float64, typeDouble
	case c.DType.IsFloat():
		r.carrier, r.datatype = dtype.Float32, typeFloat
	case c.DType == dtype.Int64:
		r.carrier, r.datatype = dtype.Int64, typeInt64
	default:
		r.carrier, r.datatype = dtype.Int32, typeInt32
	}
	return r
}

// widen converts elements to the carrier.
func (r reduction) widen(carried, elements []byte) {
	switch r.dtype {
	case dtype.BFloat16:
		convert(carried, elements, half.FromBFloat16)
	case dtype.Float16:
		convert(carried, elements, half.FromFloat16)
	case dtype.Uint8, dtype.Bool:
		convert(carried, elements, func(v uint8) int32 { return int32(v) })
	default:
		copy(carried, elements)
	}
}

// finish turns what MPI left in carried into the result. The two may be the same memory.
func (r reduction) finish(elements, carried []byte) {
	switch {
	case r.divisor == 1:
	case r.carrier == dtype.Float64:
		divide(storage.Values[float64](carried), r.divisor)
	default:
		divide(storage.Values[float32](carried), r.divisor)
	}
	switch r.dtype {
	case dtype.BFloat16:
		convert(elements, carried, half.ToBFloat16)
	case dtype.Float16:
		convert(elements, carried, half.ToFloat16)
	case dtype.Uint8, dtype.Bool:
		convert(elements, carried, func(v int32) uint8 { return uint8(v) })
	default:
		if first(elements) != first(carried) {
			copy(elements, carried)
		}
	}
}

func convert[To, From any](dst, src []byte, f func(From) To) {
	to := storage.Values[To](dst)
	for i, v := range storage.Values[From](src) {
		to[i] = f(v)
	}
}

func divide[T float32 | float64](values []T, by int) {
	divisor := T(by)
	for i := range values {
		values[i] /= divisor
	}
}
