package dtype

import "fmt"

// DType is the type of a tensor's elements. The zero value is no type.
type DType uint8

// The element types.
const (
	Float64 DType = iota + 1
	Float32
	BFloat16
	Float16
	Int64
	Int32
	Uint8
	Bool
)

var facts = [...]struct {
	name string
	size int
}{
	Float64:  {"float64", 8},
	Float32:  {"float32", 4},
	BFloat16: {"bfloat16", 2},
	Float16:  {"float16", 2},
	Int64:    {"int64", 8},
	Int32:    {"int32", 4},
	Uint8:    {"uint8", 1},
	Bool:     {"bool", 1},
}

// Valid reports whether d is one of the element types.
func (d DType) Valid() bool { return d >= Float64 && d <= Bool }

// Size returns the bytes in one element, or 0 if d is not valid.
func (d DType) Size() int {
	if !d.Valid() {
		return 0
	}
	return facts[d].size
}

// IsFloat reports whether d is a floating-point type. Only those carry gradients.
func (d DType) IsFloat() bool { return d >= Float64 && d <= Float16 }

// IsInt reports whether d is an integer type. Bool is not one.
func (d DType) IsInt() bool { return d >= Int64 && d <= Uint8 }

// String returns the name that PyTorch and NumPy use, such as "float32".
func (d DType) String() string {
	if !d.Valid() {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return facts[d].name
}

// Promote returns the type of a result computed from operands of types a and b.
// A float wins over an integer and an integer over Bool; within a kind the
// wider type wins, and the two half types meet in Float32.
func Promote(a, b DType) DType {
	if min(a, b) == BFloat16 && max(a, b) == Float16 {
		return Float32
	}
	return min(a, b)
}
