// Package format holds what the file formats share: bounds on the shapes that an untrusted file declares.
package format

import (
	"fmt"
	"math"
)

// MaxRank is the most dimensions that an array in a file may have. It is NumPy's limit.
const MaxRank = 64

// maxElements leaves room to multiply a count by the bits in any element.
const maxElements = math.MaxInt64 / 128

// Elements returns the number of elements in shape. Dimensions beside a zero are bounded
// too, since strides are their products.
func Elements(shape []int) (int64, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("the shape has more than %d dimensions", MaxRank)
	}
	count, bound := int64(1), int64(1)
	for _, size := range shape {
		if size < 0 {
			return 0, fmt.Errorf("shape %v has a negative size", shape)
		}
		if int64(size) > maxElements/bound {
			return 0, fmt.Errorf("shape %v has too many elements", shape)
		}
		bound *= max(int64(size), 1)
		count *= int64(size)
	}
	return count, nil
}

// CleanBools makes each true byte 1. Kernels rely on that, and files do not promise it.
func CleanBools(data []byte) {
	for i, b := range data {
		data[i] = min(b, 1)
	}
}
