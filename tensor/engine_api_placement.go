package tensor

// placement says where an op puts its result, so that one body serves both of its forms.
type placement bool

const (
	toNew     placement = false
	overInput placement = true // the first operand
)

func (p placement) begin(op string, operands ...*Tensor) call {
	if p == overInput {
		return beginWrite(op, operands...)
	}
	return begin(op, operands...)
}

// destination returns where to write a result like t, which the kernel must allow to be t itself.
// It comes after record, and after saving whatever the derivative reads.
func (c call) destination(p placement, t *Tensor) *Tensor {
	if p == overInput {
		c.mustBeWritable(t)
		return t
	}
	return c.reuseAny(t)
}

// result makes t, a destination that the op has filled, the node's output, and saves it if asked to.
func (d draft) result(p placement, t *Tensor, save bool) *Tensor {
	if p == toNew {
		t.fresh()
	}
	if d.n == nil {
		return t
	}
	if from, at := d.overwrite(t); save {
		d.n.Op.saved = append(d.n.Op.saved, saved{claim: t.st.Claim(t.l), from: from, at: at})
	}
	return t
}

// asOp returns the backward as an op that owns its gradients and saved tensors. What it computes
// may be written over them, so they must not be read again.
func (b *backprop) asOp() call { return call{Scope: b.Scope, depth: b.nodeDepth} }
