package kernels

import "github.com/slate/slate/kernel"

// NormForm selects a variant of the norm kernels.
type NormForm struct {
	Centred bool // a layer norm, which subtracts the mean and has a bias; otherwise an RMS norm
	Add     bool // the backward adds to dx
	Weights bool // the backward adds to the gradients of the weight and the bias
}

// Norm takes y, x, weight and, if centred, bias, and the scalar eps.
var Norm = variants("norm", func(k *kernel.Builder, form NormForm) {
	y, x, weight := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols"), k.Tensor("weight", "cols")
	var bias kernel.Tensor
	if form.Centred {
		bias = k.Tensor("bias", "cols")
	}
	r := k.Grid("rows")
	value := centre(k, x, r, form)
	scale := inverseRMS(k, k.Sum("cols", func(c kernel.Range) kernel.Value { return square(value(c)) }))
	k.Tiles("cols", func(c kernel.Range) {
		v := value(c).Mul(scale).Mul(weight.Load(c))
		if form.Centred {
			v = v.Add(bias.Load(c))
		}
		y.Store(v, r, c)
	})
})

// NormGrad takes dx, x, g and weight; then, with Weights, dweight and, if centred, dbias; and the
// scalar eps. It finds the scale again, which costs less than keeping it. dx may be x or g.
var NormGrad = variants("norm_grad", func(k *kernel.Builder, form NormForm) {
	dx, x, g := k.Tensor("dx", "rows", "cols"), k.Tensor("x", "rows", "cols"), k.Tensor("g", "rows", "cols")
	weight := k.Tensor("weight", "cols")
	var dweight, dbias kernel.Tensor
	if form.Weights {
		dweight = k.Tensor("dweight", "cols")
	}
	if form.Weights && form.Centred {
		dbias = k.Tensor("dbias", "cols")
	}
	r := k.Grid("rows")
	value := centre(k, x, r, form)
	var squares, dot, total kernel.Value
	k.Tiles("cols", func(c kernel.Range) {
		v, weighted := value(c), g.Load(r, c).Mul(weight.Load(c))
		squares, dot, total = square(v).Sum(), weighted.Mul(v).Sum(), weighted.Sum()
	})
	scale := inverseRMS(k, squares)
	along, offset := rowMean(k, dot).Mul(scale), rowMean(k, total)
	k.Tiles("cols", func(c kernel.Range) {
		unit, incoming := value(c).Mul(scale), g.Load(r, c)
		d := incoming.Mul(weight.Load(c)).Sub(unit.Mul(along))
		if form.Centred {
			d = d.Sub(offset)
		}
		if d = d.Mul(scale); form.Add {
			d = d.Add(dx.Load(r, c))
		}
		if form.Weights {
			dweight.AtomicAdd(incoming.Mul(unit), c)
		}
		if form.Weights && form.Centred {
			dbias.AtomicAdd(incoming, c)
		}
		dx.Store(d, r, c)
	})
})

// centre returns how to load row r of x, less its mean if the norm is centred.
func centre(k *kernel.Builder, x kernel.Tensor, r kernel.Range, form NormForm) func(c kernel.Range) kernel.Value {
	load := func(c kernel.Range) kernel.Value { return x.Load(r, c) }
	if !form.Centred {
		return load
	}
	mean := rowMean(k, k.Sum("cols", load))
	return func(c kernel.Range) kernel.Value { return load(c).Sub(mean) }
}

func square(v kernel.Value) kernel.Value { return v.Mul(v) }

func rowMean(k *kernel.Builder, sum kernel.Value) kernel.Value {
	return sum.Div(k.Size("cols").Float())
}

func inverseRMS(k *kernel.Builder, squares kernel.Value) kernel.Value {
	return rowMean(k, squares).Add(k.Scalar("eps")).Rsqrt()
}
