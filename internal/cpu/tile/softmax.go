package tile

import (
	"math"

	"github.com/slate/slate/internal/device"
)

// ColumnGroup divides the number of columns in Columns.
const ColumnGroup = 16

// Columns are the operands of the steps of a softmax that runs down each column, where it needs
// no sum across a vector. X and Y are row-major matrices with one Stride, and U and V are rows.
// A routine uses only the operands that it names. No size is 0.
type Columns struct {
	X, Y, U, V            device.Ptr
	Rows, Columns, Stride int
}

// singleFloor is the exponent below which a float32 weight is 0. Such a weight cannot change
// a sum, but its products would be subnormal, and those are many times slower.
const singleFloor = -64

func weight[T Float](x T) T {
	if sizeOf[T]() == 4 && x < singleFloor {
		return 0
	}
	return T(math.Exp(float64(min(x, 0))))
}

func rowOf[T Float](c *Columns, matrix device.Ptr, i int) []T {
	return Slice[T](matrix+device.Ptr(i*c.Stride), c.Columns)
}

func maximum[T Float](c Columns) {
	top := Slice[T](c.U, c.Columns)
	for i := range c.Rows {
		for j, x := range rowOf[T](&c, c.X, i) {
			if x > top[j] {
				top[j] = x
			}
		}
	}
}

func scale[T Float](c Columns) {
	for i := range c.Rows {
		x := rowOf[T](&c, c.X, i)
		for j, factor := range Slice[T](c.U, c.Columns) {
			x[j] *= factor
		}
	}
}

func exponentiate[T Float](c Columns) {
	for j, shift := range Slice[T](c.U, c.Columns) {
		var sum T
		for i := range c.Rows {
			x := at[T](c.X, i*c.Stride+j*sizeOf[T]())
			*x = weight(*x - shift)
			sum += *x
		}
		Slice[T](c.V, c.Columns)[j] += sum
	}
}

func differentiate[T Float](c Columns) {
	mean := Slice[T](c.V, c.Columns)
	for i := range c.Rows {
		x, y := rowOf[T](&c, c.X, i), rowOf[T](&c, c.Y, i)
		for j, shift := range Slice[T](c.U, c.Columns) {
			x[j] = weight(x[j] - shift)
			y[j] = x[j] * (y[j] - mean[j])
		}
	}
}
