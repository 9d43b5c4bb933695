package nn

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// RoPE is rotary position embedding: at position p, it turns elements i and i+D/2 of a head of
// D elements through the angle p·frequencies[i]. One RoPE can serve all the layers of a model.
//
// Its tables are not weights: [Params] leaves them out, and they are not saved.
type RoPE struct {
	cos, sin *tensor.Param `slate:"-"` // each [positions, D/2]
}

// maxHeadSize is far above any model's, and keeps a mistaken size from exhausting the Go heap.
const maxHeadSize = 1 << 24

// RoPEFrequencies returns the usual frequencies for heads of an even size: base^(-2i/headSize).
func RoPEFrequencies(headSize int, base float64) []float64 {
	if valid := headSize > 0 && headSize%2 == 0 && base > 0; !valid {
		panic(tensor.NewError(tensor.ErrArgument, "RoPEFrequencies",
			"it needs an even head size and a base that are both above 0, not %d and %v", headSize, base))
	}
	if headSize > maxHeadSize {
		panic(tensor.NewError(tensor.ErrArgument, "RoPEFrequencies", "a head size of %d is over the limit of %d", headSize, maxHeadSize))
	}
	frequencies := make([]float64, headSize/2)
	for i := range frequencies {
		frequencies[i] = math.Pow(base, -2*float64(i)/float64(headSize))
	}
	return frequencies
}

// NewRoPE returns tables for sequences of up to the given number of positions. They are float32, with
// the angles rounded to that as they were when pretrained models learned them, unless [DType] is float64.
func NewRoPE(s *tensor.Scope, positions int, frequencies []float64, opts ...Option) *RoPE {
	d := dtype.Promote(configure("NewRoPE", opts, positions, len(frequencies)).dtype, dtype.Float32)
	table := func(of func(*tensor.Tensor) *tensor.Tensor) *tensor.Param {
		p := newParam(s, func() *tensor.Tensor {
			position := tensor.Arange(s, d, 0, float64(positions), 1).Unsqueeze(1)
			angles := position.Mul(tensor.FromSlice(s, frequencies).To(d))
			return of(angles.To(dtype.Float64)).To(d)
		})
		p.SetRequiresGrad(false)
		return p
	}
	return &RoPE{cos: table((*tensor.Tensor).Cos), sin: table((*tensor.Tensor).Sin)}
}

// Forward rotates x, which is [..., T, D], taking its positions to be 0 to T-1.
func (r *RoPE) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor { return x.RoPE(r.Tables(x.Scope(), 0, x.Size(-2))) })
}

// Tables returns the cosines and sines of count positions from first on, for Tensor.RoPE and Tensor.RoPEInPlace.
func (r *RoPE) Tables(s *tensor.Scope, first, count int) (cos, sin *tensor.Tensor) {
	tables := s.NestAll(func() []*tensor.Tensor {
		cos, sin := r.cos.Value(s), r.sin.Value(s)
		if positions := cos.Size(0); first < 0 || count > positions-first {
			panic(tensor.NewError(tensor.ErrIndex, "RoPE",
				"%d positions from %d do not fit tables of %d: give NewRoPE more", count, first, positions))
		}
		return []*tensor.Tensor{cos.Narrow(0, first, count), sin.Narrow(0, first, count)}
	})
	return tables[0], tables[1]
}

// Release frees the tables, without waiting for the collector.
func (r *RoPE) Release() {
	r.cos.Release()
	r.sin.Release()
}
