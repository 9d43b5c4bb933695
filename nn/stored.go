package nn

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/tensor"
)

// A weight may be stored in fewer bits than it is computed in. It is then expanded for each
// product, and again in the backward, so that no more than one exists at full size at a time.

var core = bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]()

// isCompact reports whether p has a half type that is not the compute dtype, so that Use would keep a twin of it.
func isCompact(s *tensor.Scope, p *tensor.Param) bool {
	compute := core.ComputeDType(s)
	return compute != 0 && compute != p.DType() && p.DType().IsFloat() && p.DType().Size() == 2
}

// isPlain reports whether the layer is a product with what Use gives.
func (l *Linear) isPlain(s *tensor.Scope) bool {
	return l.LoRA == nil && l.NF4 == nil && !isCompact(s, l.Weight)
}

// storedType returns the dtype of the weight, or that which it had before it was quantized.
func (l *Linear) storedType() dtype.DType {
	if l.NF4 != nil {
		return l.NF4.scales.DType()
	}
	return l.Weight.DType()
}

// typeIn returns the dtype of the layer's results in s.
func (l *Linear) typeIn(s *tensor.Scope) dtype.DType {
	if compute := core.ComputeDType(s); compute != 0 {
		return compute
	}
	return l.storedType()
}

// input checks x, and returns it in the dtype that the layer computes in.
func (l *Linear) input(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	if in, _ := l.Features(); x.Dim() == 0 || x.Size(-1) != in {
		panic(tensor.NewError(tensor.ErrShape, "Linear", "it needs an input [..., %d], not %v", in, x.Shape()))
	}
	if !x.DType().IsFloat() || core.ComputeDType(s) == 0 && x.DType() != l.storedType() {
		panic(tensor.NewError(tensor.ErrDType, "Linear", "the input is %s and the weight %s: convert with To, or give the scope a ComputeDType", x.DType(), l.storedType()))
	}
	return x.To(l.typeIn(s))
}

// operands returns the tensors that hold the weight, and expand returns the weight from them.
func (l *Linear) operands(s *tensor.Scope) []*tensor.Tensor {
	switch {
	case l.NF4 != nil:
		return l.NF4.operands(s)
	case isCompact(s, l.Weight):
		return []*tensor.Tensor{s.UseUncast(l.Weight)}
	}
	return []*tensor.Tensor{s.Use(l.Weight)}
}

func (l *Linear) expand(operands []*tensor.Tensor, d dtype.DType) *tensor.Tensor {
	if l.NF4 != nil {
		return l.NF4.expand(operands, d)
	}
	return operands[0].To(d)
}

// multiplyUnexpanded returns x·weightᵀ if that needs no expanded weight, as for the few rows of generation, and else nil.
func (l *Linear) multiplyUnexpanded(x *tensor.Tensor, operands []*tensor.Tensor) *tensor.Tensor {
	if l.NF4 == nil {
		return nil
	}
	return core.MatMulNF4(x, operands[0], operands[1], l.NF4.rows)
}

// wholeWeight returns the weight in type d, never rounded to the compute dtype on the way.
func (l *Linear) wholeWeight(s *tensor.Scope, d dtype.DType) *tensor.Tensor {
	if l.NF4 != nil {
		return l.NF4.Dequantize(s, d)
	}
	return s.UseUncast(l.Weight).To(d)
}

// forwardStored is Forward for a layer that is not plain.
func (l *Linear) forwardStored(x *tensor.Tensor) *tensor.Tensor {
	in, out := l.Features()
	rows := l.input(x).Reshape(x.Numel()/max(in, 1), in)
	hidden, up := l.lowRank(rows)
	return l.multiplyStored(rows, hidden, up).View(append(x.Shape()[:x.Dim()-1], out)...)
}

// multiplyStored returns rows·weightᵀ + hidden·upᵀ + bias, where hidden may be nil. The product with the weight
// comes last and adds to the rest, since it is long enough to hide the reading of that.
func (l *Linear) multiplyStored(rows, hidden, up *tensor.Tensor) *tensor.Tensor {
	s := rows.Scope()
	operands, bias := l.operands(s), useOrNil(s, l.Bias)
	inputs := append([]*tensor.Tensor{rows}, operands...)
	if hidden != nil {
		inputs = append(inputs, hidden.Linear(up, bias).Donate())
	} else if bias != nil {
		inputs = append(inputs, bias.To(rows.DType()).Expand(rows.Size(0), bias.Size(0)))
	}
	return storedProduct(*l, len(operands), len(inputs)).Apply(inputs...)
}

// storedProduct returns the Function of so many inputs: x, the operands of l's weight, and perhaps a sum to add x·weightᵀ to.
// It has a copy of the layer, which may change before the backward.
func storedProduct(l Linear, operands, inputs int) tensor.Function {
	const x, weight = 0, 1
	sum := weight + operands
	return tensor.Function{
		Name: "Linear", HigherOrder: true,
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			if c.Save(in[weight:sum]...); c.NeedsGrad(weight) {
				c.Save(in[x])
			}
			if y := l.multiplyUnexpanded(in[x], in[weight:sum]); y != nil && sum < inputs {
				return []*tensor.Tensor{y.AddInPlace(in[sum])}
			} else if y != nil {
				return []*tensor.Tensor{y}
			}
			w := l.expand(in[weight:sum], in[x].DType())
			if sum < inputs {
				return []*tensor.Tensor{tensor.AddMatMulInto(c.Take(in[sum]), in[x], w.T())}
			}
			return []*tensor.Tensor{in[x].Linear(w, nil)}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			g, grads := grad[0], make([]*tensor.Tensor, inputs)
			if c.NeedsGrad(weight) {
				c.AddProduct(weight, g.T(), c.Saved(operands))
			}
			if c.NeedsGrad(x) {
				saved := make([]*tensor.Tensor, operands)
				for i := range saved {
					saved[i] = c.Saved(i)
				}
				c.AddProduct(x, g, l.expand(saved, g.DType()))
			}
			if sum < inputs {
				grads[sum] = g
			}
			return grads
		},
	}
}

// asOneProduct returns an input and a weight whose product is that of the layer, adapters included, but for the bias.
func (l *Linear) asOneProduct(x *tensor.Tensor) (input, weight *tensor.Tensor) {
	s := x.Scope()
	if l.isPlain(s) {
		return x, s.Use(l.Weight)
	}
	x = l.input(x)
	weight = l.expand(l.operands(s), x.DType())
	if hidden, up := l.lowRank(x); hidden != nil {
		return tensor.Cat(-1, x, hidden), tensor.Cat(1, weight, up)
	}
	return x, weight
}
