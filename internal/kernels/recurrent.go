package kernels

import "github.com/slate/slate/kernel"

// These kernels do what lies between the products of one step of a recurrent layer. Every tensor is [batch, width].
// The variant for padded sequences also takes a bool for each sequence, last, which is false once that has ended.
// Such a sequence gives zeros, and keeps its state.

// step is an element of such a kernel.
type step struct {
	k      *kernel.Builder
	padded bool
	b, i   kernel.Range
	runs   kernel.Value
}

func stepTensors(k *kernel.Builder, names ...string) (tensors []kernel.Tensor) {
	for _, name := range names {
		tensors = append(tensors, k.Tensor(name, "batch", "width"))
	}
	return tensors
}

func eachOfStep(k *kernel.Builder, padded bool, visit func(at step)) {
	at := step{k: k, padded: padded, b: k.Grid("batch")}
	if padded {
		at.runs = k.Tensor("runs", "batch").Load(at.b)
	}
	k.Tiles("width", func(i kernel.Range) {
		at.i = i
		visit(at)
	})
}

func (at step) load(tensors ...kernel.Tensor) (values []kernel.Value) {
	for _, t := range tensors {
		values = append(values, t.Load(at.b, at.i))
	}
	return values
}

func (at step) store(tensors []kernel.Tensor, values ...kernel.Value) {
	for j, t := range tensors {
		t.Store(values[j], at.b, at.i)
	}
}

// unlessEnded returns v, or other for a sequence that has ended.
func (at step) unlessEnded(v, other kernel.Value) kernel.Value {
	if at.padded {
		return at.k.Where(at.runs, v, other)
	}
	return v
}

func (at step) orZero(v kernel.Value) kernel.Value { return at.unlessEnded(v, at.k.Number(0)) }

// The slopes of the sigmoid and of tanh, given their results.
func sigmoidSlope(y kernel.Value) kernel.Value { return y.Sub(y.Square()) }
func tanhSlope(y kernel.Value) kernel.Value    { return y.Square().Neg().AddScalar(1) }

// LSTMStep takes y and the next h and c; the input's terms of the four gates, over which it
// stores the gates; the state's terms, their biases, and h and c.
var LSTMStep = variants("lstm_step", func(k *kernel.Builder, padded bool) {
	out, gates := stepTensors(k, "y", "next_h", "next_c"), stepTensors(k, "i", "f", "g", "o")
	terms, biases, state := stepTensors(k, "hi", "hf", "hg", "ho"), stepTensors(k, "bi", "bf", "bg", "bo"), stepTensors(k, "h", "c")
	eachOfStep(k, padded, func(at step) {
		x, recurrent, bias, before := at.load(gates...), at.load(terms...), at.load(biases...), at.load(state...)
		sum := func(gate int) kernel.Value { return x[gate].Add(recurrent[gate].Add(bias[gate])) }
		i, f, g, o := sum(0).Sigmoid(), sum(1).Sigmoid(), sum(2).Tanh(), sum(3).Sigmoid()
		c := f.Mul(before[1]).Add(i.Mul(g))
		h := o.Mul(c.Tanh())
		at.store(gates, i, f, g, o)
		at.store(out, at.orZero(h), at.unlessEnded(h, before[0]), at.unlessEnded(c, before[1]))
	})
})

// LSTMStepGrad takes the gradients of the next h and c, and leaves there those of h and c, short of what reaches h through
// the product. Then it takes the gates, over which it stores the gradients of their terms; the gradient of y; and c.
var LSTMStepGrad = variants("lstm_step_grad", func(k *kernel.Builder, padded bool) {
	carried, gates, given := stepTensors(k, "dh", "dc"), stepTensors(k, "i", "f", "g", "o"), stepTensors(k, "dy", "c")
	eachOfStep(k, padded, func(at step) {
		after, gate, in := at.load(carried...), at.load(gates...), at.load(given...)
		i, f, g, o, c := gate[0], gate[1], gate[2], gate[3], in[1]
		squashed, dh := f.Mul(c).Add(i.Mul(g)).Tanh(), after[0].Add(in[0])
		dc := dh.Mul(o).Mul(tanhSlope(squashed)).Add(after[1])
		at.store(gates, at.orZero(dc.Mul(g).Mul(sigmoidSlope(i))), at.orZero(dc.Mul(c).Mul(sigmoidSlope(f))),
			at.orZero(dc.Mul(i).Mul(tanhSlope(g))), at.orZero(dh.Mul(squashed).Mul(sigmoidSlope(o))))
		at.store(carried, at.unlessEnded(k.Number(0), after[0]), at.unlessEnded(dc.Mul(f), after[1]))
	})
})

// GRUStep takes y, the next h, and where to keep the state's term of the candidate; then the rest as [LSTMStep] does.
var GRUStep = variants("gru_step", func(k *kernel.Builder, padded bool) {
	out, gates := stepTensors(k, "y", "next_h", "kept"), stepTensors(k, "r", "z", "n")
	terms, biases, state := stepTensors(k, "hr", "hz", "hn"), stepTensors(k, "br", "bz", "bn"), stepTensors(k, "h")
	eachOfStep(k, padded, func(at step) {
		x, recurrent, bias, before := at.load(gates...), at.load(terms...), at.load(biases...), at.load(state...)[0]
		term := func(gate int) kernel.Value { return recurrent[gate].Add(bias[gate]) }
		r, z, kept := x[0].Add(term(0)).Sigmoid(), x[1].Add(term(1)).Sigmoid(), term(2)
		n := x[2].Add(r.Mul(kept)).Tanh()
		h := before.Sub(n).Mul(z).Add(n)
		at.store(gates, r, z, n)
		at.store(out, at.orZero(h), at.unlessEnded(h, before), kept)
	})
})

// GRUStepGrad takes the gradient of the next h and the gates, as [LSTMStepGrad] does; where to store the gradients
// of the state's terms; the gradient of y; what [GRUStep] kept; and h.
var GRUStepGrad = variants("gru_step_grad", func(k *kernel.Builder, padded bool) {
	carried, gates := stepTensors(k, "dh"), stepTensors(k, "r", "z", "n")
	terms, given := stepTensors(k, "dhr", "dhz", "dhn"), stepTensors(k, "dy", "kept", "h")
	eachOfStep(k, padded, func(at step) {
		after, gate, in := at.load(carried...)[0], at.load(gates...), at.load(given...)
		r, z, n, dh := gate[0], gate[1], gate[2], after.Add(in[0])
		dn := dh.Sub(dh.Mul(z)).Mul(tanhSlope(n))
		dr, dz := at.orZero(dn.Mul(in[1]).Mul(sigmoidSlope(r))), at.orZero(dh.Mul(in[2].Sub(n)).Mul(sigmoidSlope(z)))
		at.store(gates, dr, dz, at.orZero(dn))
		at.store(terms, dr, dz, at.orZero(dn.Mul(r)))
		at.store(carried, at.unlessEnded(dh.Mul(z), after))
	})
})
