package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// array is a tensor as the corpus writes it.
type array struct {
	Shape        []int
	Data         []float64
	DType        string
	RequiresGrad bool `json:"requires_grad"`
}

func (a array) dtype(m mode) (dtype.DType, error) {
	switch a.DType {
	case "":
		return m.float, nil
	case "int64":
		return dtype.Int64, nil
	case "bool":
		return dtype.Bool, nil
	}
	return 0, fmt.Errorf("unknown dtype %q", a.DType)
}

// upload returns a tensor on a storage of its own.
func upload(s *tensor.Scope, d dtype.DType, data []float64, shape []int) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor {
		if !d.IsInt() {
			return tensor.FromSlice(s, data).To(d).View(shape...)
		}
		integers := make([]int64, len(data)) // as a user's indices are, so that a GPU knows their range
		for i, x := range data {
			integers[i] = int64(x)
		}
		return tensor.FromSlice(s, integers).View(shape...)
	})
}

var tolerances = map[dtype.DType]float64{dtype.Float64: 1e-9, dtype.Float32: 1e-4}

func (a array) check(what string, got *tensor.Tensor, m mode) error {
	d, err := a.dtype(m)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", what, err)
	case got == nil:
		return fmt.Errorf("%s is nil, want %v", what, a.Data)
	case got.DType() != d && (a.DType != "" || got.DType().IsFloat()):
		return fmt.Errorf("%s is %s, want %s", what, got.DType(), d)
	case !slices.Equal(got.Shape(), a.Shape):
		return fmt.Errorf("%s has shape %v, want %v", what, got.Shape(), a.Shape)
	case got.Numel() != len(a.Data):
		return fmt.Errorf("%s has %d elements, want %d", what, got.Numel(), len(a.Data))
	}
	for i, x := range tensor.ToSlice[float64](got) {
		want := a.Data[i]
		if near := math.Abs(x-want) <= tolerances[got.DType()]*(1+math.Abs(want)); !near && x != want {
			return fmt.Errorf("%s: element %d is %v, want %v", what, i, x, want)
		}
	}
	return nil
}
