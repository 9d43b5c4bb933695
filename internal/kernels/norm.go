package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// NormForm selects a variant of the norm kernels.
type NormForm struct {
	Centred bool // a layer norm, which subtracts the mean and has a bias; otherwise an RMS norm
	TinyEps bool // eps is below TinyEps, so the factor that normalises a row may overflow
	Given   bool // an RMS norm takes the factors of [RMSFactor], as its last tensor, in place of rootEps
	Add     bool // the backward adds to dx
	Weights bool // the backward adds to the gradients of the weight and the bias
}

// TinyEps is an eps whose inverse square root still fits float32.
const TinyEps = 0x1p-250

// RMSFactor takes factor and x, and the scalar rootEps. It finds what an RMS norm multiplies each row by,
// which takes two passes: the backward and a recomputation are spared those if it is kept.
var RMSFactor = kernel.New("rms_factor", func(k *kernel.Builder) {
	factor, x := k.Tensor("factor", "rows"), k.Tensor("x", "rows", "cols")
	r := k.Grid("rows")
	row := newNormRow(k, NormForm{}, x, r)
	row.measure(func(kernel.Range, kernel.Value) {})
	factor.Store(row.inverseRMS.Mul(row.scale), r)
})

// Norm takes y, x, weight and, if centred, bias, and the scalar rootEps, which is √eps.
var Norm = variants("norm", func(k *kernel.Builder, form NormForm) {
	y, x, weight := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols"), k.Tensor("weight", "cols")
	var bias kernel.Tensor
	if form.Centred {
		bias = k.Tensor("bias", "cols")
	}
	r := k.Grid("rows")
	row := newNormRow(k, form, x, r)
	if !form.Given {
		row.measure(func(kernel.Range, kernel.Value) {})
	}
	k.Tiles("cols", func(c kernel.Range) {
		v := row.unit(c).Mul(weight.Load(c))
		if form.Centred {
			v = v.Add(bias.Load(c))
		}
		y.Store(v, r, c)
	})
})

// NormGrad takes dx, x, g and weight; then, with Weights, dweight and, if centred, dbias; and the
// scalar rootEps. dx may be x or g.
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
	row := newNormRow(k, form, x, r)
	var dot, total kernel.Value
	row.measure(func(c kernel.Range, scaled kernel.Value) {
		weighted := g.Load(r, c).Mul(weight.Load(c))
		dot, total = weighted.Mul(scaled).Sum(), weighted.Sum()
	})
	along, offset := rowMean(k, dot), rowMean(k, total)
	if form.Centred {
		along = along.Sub(offset.Mul(row.residual))
	}
	along = along.Mul(row.inverseRMS)
	k.Tiles("cols", func(c kernel.Range) {
		unit, incoming := row.unit(c), g.Load(r, c)
		d := incoming.Mul(weight.Load(c)).Sub(unit.Mul(along))
		if form.Centred {
			d = d.Sub(offset)
		}
		if d = row.normalise(d, row.scale.Mul(row.shrink)); form.Add {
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

// normRow is one program's row of a norm. Its squares may overflow or underflow, so a first pass finds
// a scale that brings it near 1, and a second, from the cache, measures the scaled row.
type normRow struct {
	NormForm
	k *kernel.Builder
	// value is x·shrink, less a pivot near the mean of that if the norm is centred.
	value                  func(c kernel.Range) kernel.Value
	shrink, scale, rootEps kernel.Value
	// Of value·scale: the mean, and the inverse of the root mean square about that.
	residual, inverseRMS kernel.Value
}

func newNormRow(k *kernel.Builder, form NormForm, x kernel.Tensor, r kernel.Range) *normRow {
	load := func(c kernel.Range) kernel.Value { return x.Load(r, c) }
	row := &normRow{NormForm: form, k: k, value: load, shrink: k.Number(1)}
	if form.Given {
		row.scale, row.inverseRMS = k.Tensor("factor", "rows").Load(r), k.Number(1)
		return row
	}
	row.rootEps = k.Scalar("rootEps")
	var spread kernel.Value
	if form.Centred {
		spread = row.centre()
	} else {
		spread = k.Mean("cols", func(c kernel.Range) kernel.Value { return load(c).Square() }).Sqrt()
	}
	// A spread that has overflowed or vanished takes a limit: the inverse of the middle of the magnitudes that do so.
	least, most := byPrecision(k, 0x1p-96, 0x1p-768), byPrecision(k, 0x1p112, 0x1p805)
	row.scale = spread.Maximum(row.rootEps).Reciprocal().Minimum(most).Maximum(least)
	return row
}

// centre subtracts the pivot, and returns the range of what is left. The pivot lies
// between the row's extremes, so a constant row becomes exactly 0.
func (row *normRow) centre() kernel.Value {
	k, load := row.k, row.value
	share := rowMean(k, k.Number(0.5))
	var low, high, halfMean kernel.Value
	k.Tiles("cols", func(c kernel.Range) {
		x := load(c)
		low, high, halfMean = x.Min(), x.Max(), x.Mul(share).Sum()
	})
	shrink := k.Where(high.Sub(low).EqScalar(math.Inf(1)), k.Number(0.5), k.Number(1))
	pivot := halfMean.MulScalar(2).Maximum(low).Minimum(high).Mul(shrink)
	row.shrink, row.rootEps = shrink, row.rootEps.Mul(shrink)
	row.value = func(c kernel.Range) kernel.Value { return load(c).Mul(shrink).Sub(pivot) }
	return high.Mul(shrink).Sub(low.Mul(shrink))
}

// measure finds residual and inverseRMS, in a pass that also shows the scaled row to visit.
func (row *normRow) measure(visit func(c kernel.Range, scaled kernel.Value)) {
	k := row.k
	var sum, squares kernel.Value
	k.Tiles("cols", func(c kernel.Range) {
		scaled := row.value(c).Mul(row.scale)
		sum, squares = scaled.Sum(), scaled.Square().Sum()
		visit(c, scaled)
	})
	if row.Given {
		return
	}
	meanSquare := rowMean(k, squares)
	if row.Centred {
		row.residual = rowMean(k, sum)
		meanSquare = meanSquare.Sub(row.residual.Square()).MaximumScalar(0)
	}
	row.inverseRMS = meanSquare.Add(row.rootEps.Mul(row.scale).Square()).Rsqrt()
}

// normalise returns v·inverseRMS·scale, by one product for each lane if it can.
func (row *normRow) normalise(v, scale kernel.Value) kernel.Value {
	switch {
	case row.Given:
		return v.Mul(row.scale)
	case row.TinyEps:
		return v.Mul(row.inverseRMS).Mul(scale)
	}
	return v.Mul(row.inverseRMS.Mul(scale))
}

// unit returns the normalised row.
func (row *normRow) unit(c kernel.Range) kernel.Value {
	unit := row.normalise(row.value(c), row.scale)
	if row.Centred {
		unit = unit.Sub(row.residual.Mul(row.inverseRMS))
	}
	return unit
}

func rowMean(k *kernel.Builder, sum kernel.Value) kernel.Value {
	return sum.Div(k.Size("cols").Float())
}
