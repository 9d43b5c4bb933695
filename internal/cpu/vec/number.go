package vec

import "github.com/slate/slate/internal/ir"

// Computed returns the type in which a kernel's values of type t are held.
func Computed(t ir.Type) Type {
	if t == ir.Bool {
		return Mask
	}
	return Type(t.DType())
}

// Put writes n to the first element of o, whose type is one that Computed returns.
func Put(o Operand, t Type, n ir.Number) {
	switch t {
	case F32:
		*At[float32](o, 0) = float32(n.Float)
	case F64:
		*At[float64](o, 0) = n.Float
	case I64:
		*At[int64](o, 0) = n.Int
	default:
		*At[int32](o, 0) = -int32(n.Int)
	}
}
