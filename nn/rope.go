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
	// Partial lets a head have more than D elements, of which only the first D are turned.
	Partial bool

	cos, sin *tensor.Param `slate:"-"` // each [positions, D/2]
}

// These are far above any model's, and keep a mistaken size from exhausting the Go heap.
const maxHeadSize, maxPackedPositions = 1 << 24, 1 << 26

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
	return newRoPE("NewRoPE", s, positions, frequencies, 1, opts)
}

// NewScaledRoPE is [NewRoPE] with its cosines and sines multiplied by factor, as YaRN and LongRoPE ask.
func NewScaledRoPE(s *tensor.Scope, positions int, frequencies []float64, factor float64, opts ...Option) *RoPE {
	if valid := factor > 0 && factor <= math.MaxFloat32; !valid {
		panic(tensor.NewError(tensor.ErrArgument, "NewScaledRoPE", "the factor must be finite and above 0, not %v", factor))
	}
	return newRoPE("NewScaledRoPE", s, positions, frequencies, factor, opts)
}

func newRoPE(op string, s *tensor.Scope, positions int, frequencies []float64, factor float64, opts []Option) *RoPE {
	d := dtype.Promote(configure(op, opts, positions, len(frequencies)).dtype, dtype.Float32)
	table := func(of func(*tensor.Tensor) *tensor.Tensor) *tensor.Param {
		p := newParam(s, func() *tensor.Tensor {
			position := tensor.Arange(s, d, 0, float64(positions), 1).Unsqueeze(1)
			angles := position.Mul(tensor.FromSlice(s, frequencies).To(d))
			return of(angles.To(dtype.Float64)).MulScalar(factor).To(d)
		})
		p.SetRequiresGrad(false)
		return p
	}
	return &RoPE{cos: table((*tensor.Tensor).Cos), sin: table((*tensor.Tensor).Sin)}
}

// Forward rotates x, which is [..., T, D], taking its positions to be 0 to T-1.
func (r *RoPE) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor {
		cos, sin := r.Tables(x.Scope(), 0, x.Size(-2))
		return r.rotate(x, cos, sin)
	})
}

// turned returns the part of x that is rotated.
func (r *RoPE) turned(x *tensor.Tensor) *tensor.Tensor {
	if size := 2 * r.cos.Shape()[1]; r.Partial && size < x.Size(-1) {
		return x.Narrow(-1, 0, size)
	}
	return x
}

// turnsAll reports whether the tables have the size of x's heads, and the dtype that rotating x computes in.
func (r *RoPE) turnsAll(x *tensor.Tensor) bool {
	return x.Size(-1) == 2*r.cos.Shape()[1] && x.DType().IsFloat() && r.cos.DType() == dtype.Promote(x.DType(), dtype.Float32)
}

func (r *RoPE) rotate(x, cos, sin *tensor.Tensor) *tensor.Tensor {
	part := r.turned(x).RoPE(cos, sin)
	if size := part.Size(-1); size < x.Size(-1) {
		return tensor.Cat(-1, part, x.Narrow(-1, size, x.Size(-1)-size))
	}
	return part
}

// Tables returns the cosines and sines of count positions from first on, for Tensor.RoPE and Tensor.RoPEInPlace.
func (r *RoPE) Tables(s *tensor.Scope, first, count int) (cos, sin *tensor.Tensor) {
	tables := s.NestAll(func() []*tensor.Tensor {
		cos, sin := r.cos.Value(s), r.sin.Value(s)
		r.mustHave(first, count)
		return []*tensor.Tensor{cos.Narrow(0, first, count), sin.Narrow(0, first, count)}
	})
	return tables[0], tables[1]
}

func (r *RoPE) mustHave(first, count int) {
	if positions := r.cos.Shape()[0]; first < 0 || count > positions-first {
		panic(tensor.NewError(tensor.ErrIndex, "RoPE", "%d positions from %d do not fit tables of %d: give NewRoPE more", count, first, positions))
	}
}

// TablesAt is Tables for a tensor of integer positions. Each result has its shape, and then D/2.
func (r *RoPE) TablesAt(positions *tensor.Tensor) (cos, sin *tensor.Tensor) {
	s := positions.Scope()
	tables := s.NestAll(func() []*tensor.Tensor {
		return []*tensor.Tensor{tensor.Embedding(r.cos.Value(s), positions), tensor.Embedding(r.sin.Value(s), positions)}
	})
	return tables[0], tables[1]
}

// PackedPositions returns the int64 positions of sequences that are laid end to end, which start again from 0 in each.
func PackedPositions(s *tensor.Scope, lengths []int) *tensor.Tensor {
	var positions []int
	for i, length := range lengths {
		if length < 0 || length > maxPackedPositions-len(positions) {
			panic(tensor.NewError(tensor.ErrShape, "PackedPositions",
				"sequence %d has a length of %d: none may be negative, and the limit is %d in all", i, length, maxPackedPositions))
		}
		for position := range length {
			positions = append(positions, position)
		}
	}
	return tensor.FromSlice(s, positions)
}

// Release frees the tables, without waiting for the collector.
func (r *RoPE) Release() {
	r.cos.Release()
	r.sin.Release()
}
