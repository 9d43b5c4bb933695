package nn

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// LoRA is the low-rank adapters of a [Linear]: what is trained while its weight stays frozen.
type LoRA struct {
	// Adapters are in the order of their outputs, which do not overlap. An output may have none.
	Adapters []Adapter
	// Dropout, unless it is nil, runs on the input of each adapter.
	Dropout *Dropout
}

// Adapter adds Scale·x·Aᵀ·Bᵀ to a run of a layer's outputs.
type Adapter struct {
	A     *tensor.Param // [rank, in]
	B     *tensor.Param // [outputs, rank]
	Scale float64
	First int // the first of the layer's outputs that it adds to
}

// AddLoRA freezes the layer's weight and bias, and gives it an adapter with the scale alpha/rank. With sizes, which add up to
// its outputs, it gets one adapter for each, as if the queries, keys and values of a joint projection were three layers.
//
// As in PEFT, A starts uniform within ±1/√in and B at zero, so that the layer computes what it did. They are float32 even
// if the weight has a half type.
func (l *Linear) AddLoRA(s *tensor.Scope, g *tensor.Generator, rank int, alpha float64, sizes ...int) {
	in, out := l.Features()
	if len(sizes) == 0 {
		sizes = []int{out}
	}
	set := configure("AddLoRA", []Option{DType(dtype.Promote(l.storedType(), dtype.Float32))}, append([]int{rank}, sizes...)...)
	total := 0
	for _, size := range sizes {
		total += min(size, out+1)
	}
	switch {
	case total != out:
		panic(tensor.NewError(tensor.ErrShape, "AddLoRA", "the sizes %v must add up to the layer's %d outputs", sizes, out))
	case math.IsNaN(alpha) || math.IsInf(alpha, 0):
		panic(tensor.NewError(tensor.ErrArgument, "AddLoRA", "alpha must be finite, not %v", alpha))
	case l.LoRA != nil:
		panic(tensor.NewError(tensor.ErrArgument, "AddLoRA", "the layer has adapters already: call MergeLoRA first, or set LoRA to nil"))
	}
	lora, first := &LoRA{}, 0
	for _, size := range sizes {
		a, b := set.weight(s, Uniform(g, 1/math.Sqrt(float64(in))), rank, in), set.weight(s, tensor.Zeros, size, rank)
		lora.Adapters, first = append(lora.Adapters, Adapter{A: a, B: b, Scale: alpha / float64(rank), First: first}), first+size
	}
	Freeze(l)
	l.LoRA = lora
}

// MergeLoRA makes the layer a plain one that computes the same, but for rounding: it gets a new Weight, which is frozen and has the
// type of the old, and loses LoRA and NF4. It releases nothing, and a layer that shared the old Weight keeps that.
func (l *Linear) MergeLoRA(s *tensor.Scope) {
	if l.LoRA == nil && l.NF4 == nil {
		return
	}
	var merged *tensor.Param
	s.NoGrad(func() {
		merged = newParam(s, func() *tensor.Tensor {
			d := dtype.Promote(l.storedType(), dtype.Float32)
			sum := l.wholeWeight(s, d).Clone()
			for _, a := range l.adapters() {
				update := a.B.Value(s).To(d).MatMul(a.A.Value(s).To(d))
				sum.Narrow(0, a.First, update.Size(0)).AddInPlace(update.MulScalar(a.Scale))
			}
			return sum.To(l.storedType())
		})
	})
	merged.SetRequiresGrad(false)
	l.Weight, l.NF4, l.LoRA = merged, nil, nil
}

// adapters returns the layer's, if it has any, and refuses those that do not fit it.
func (l *Linear) adapters() []Adapter {
	if l.LoRA == nil {
		return nil
	}
	in, out := l.Features()
	next := 0
	for i, adapter := range l.LoRA.Adapters {
		a, b := adapter.A.Shape(), adapter.B.Shape()
		if len(a) != 2 || len(b) != 2 || a[1] != in || a[0] != b[1] || adapter.First < next || adapter.First > out-b[0] {
			panic(tensor.NewError(tensor.ErrShape, "LoRA", "adapter %d has A of %v and B of %v from output %d on: it needs [rank, %d] and [outputs, rank], within outputs %d to %d",
				i, a, b, adapter.First, in, next, out))
		}
		next = adapter.First + b[0]
	}
	return l.LoRA.Adapters
}

// drops reports whether the adapters' dropout acts in s.
func (l *LoRA) drops(s *tensor.Scope) bool {
	return l.Dropout != nil && l.Dropout.P > 0 && s.Training()
}

// lowRank returns two factors, [..., ranks] and [out, ranks], whose product is what all the adapters add. So there
// is one pass over x and one over the outputs, however many adapters there are. They are nil if there are none.
func (l *Linear) lowRank(x *tensor.Tensor) (hidden, up *tensor.Tensor) {
	s, adapters := x.Scope(), l.adapters()
	if len(adapters) == 0 {
		return nil, nil
	}
	down, up := l.factors(s, x.DType())
	if !l.LoRA.drops(s) {
		return x.Linear(down, nil), up.T()
	}
	parts, row := make([]*tensor.Tensor, len(adapters)), 0
	for i, a := range adapters {
		parts[i], row = l.LoRA.Dropout.Forward(x).Linear(down.Narrow(0, row, a.rank()), nil), row+a.rank()
	}
	return catAny(-1, parts), up.T()
}

func (a Adapter) rank() int { return a.A.Shape()[0] }

// catAny is Cat that copies nothing if there is one part.
func catAny(dim int, parts []*tensor.Tensor) *tensor.Tensor {
	if len(parts) == 1 {
		return parts[0]
	}
	return tensor.Cat(dim, parts...)
}
