package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// These kernels find a cross-entropy's gradient but for a factor of each row, which the products that follow can apply to their
// far smaller operands. No logit then waits for the rest of its row, so one pass does, and that can be the output layer's epilogue.
//
// A row is cut into groups, and each is exponentiated less a shift near its own peak. Shifts are so far apart that all
// the groups of a row nearly always have the same. That needs a type with float32's range, and a loss with no smoothing.

// The peaks from lowestPeak up to a period more, which include most models', have the shift that lies midway.
const shiftPeriod, lowestPeak = 64, -16

// Exponentiate takes sums and shifts, to be written for each group, and the logits (rows, groups, members), over which it stores their terms.
var Exponentiate = kernel.New("exponentiate", func(k *kernel.Builder) {
	sums, shifts := k.Tensor("sums", "rows", "groups"), k.Tensor("shifts", "rows", "groups")
	logits := k.Tensor("logits", "rows", "groups", "members")
	r, g := k.Grid("rows"), k.Grid("groups")
	peak := finite(k, k.Max("members", func(c kernel.Range) kernel.Value { return logits.Load(r, g, c) }))
	shift := peak.SubScalar(lowestPeak).MulScalar(1.0 / shiftPeriod).Floor().MulScalar(shiftPeriod).AddScalar(lowestPeak + shiftPeriod/2)
	// The sum is of what is stored, so that taking the target's term from it leaves just the others.
	sums.Store(k.Sum("members", func(c kernel.Range) kernel.Value {
		term := logits.Load(r, g, c).Minimum(largest(k)).Sub(shift).Exp().CastLike(logits)
		logits.Store(term, r, g, c)
		return term
	}), r, g)
	shifts.Store(shift, r, g)
})

// Reshift takes the shifts and the terms. It brings each group to its row's highest shift, and touches none that is there already.
// A row with a NaN becomes zeros, so that a factor of 0 can leave it out.
var Reshift = kernel.New("reshift", func(k *kernel.Builder) {
	shifts, terms := k.Tensor("shifts", "rows", "groups"), k.Tensor("terms", "rows", "groups", "members")
	r := k.Grid("rows")
	highest := k.Max("groups", func(g kernel.Range) kernel.Value { return shifts.Load(r, g) })
	uneven := highest.Ne(k.Min("groups", func(g kernel.Range) kernel.Value { return shifts.Load(r, g) }))
	k.Loop("groups", func(g kernel.Range) {
		shift := shifts.Load(r, g)
		lower := terms.Masked(uneven.And(shift.Ne(highest)))
		k.Tiles("members", func(c kernel.Range) {
			lower.Store(k.Where(highest.IsNaN(), k.Number(0), lower.Load(r, g, c).Mul(shift.Sub(highest).Exp())), r, g, c)
		})
	})
})

// LayerLossForm is a LossForm that is not Smoothed, of an output layer.
type LayerLossForm struct {
	LossForm
	Biased bool
}

// LossOfTerms takes loss and factors, to be written for each row; the gradient of each row's loss; the sums and the shifts; the layer's
// x, weight and, if Biased, bias; and the terms (rows, classes), after Reshift. It replaces each target's term so that a row times
// its factor is the gradient of the logits. It computes the target's logit again, since that one's term may have underflowed.
var LossOfTerms = variants("loss_of_terms", func(k *kernel.Builder, form LayerLossForm) {
	loss, factors, scales := k.Tensor("loss", "rows"), k.Tensor("factors", "rows"), k.Tensor("scale", "rows")
	sums, shifts := k.Tensor("sums", "rows", "groups"), k.Tensor("shifts", "rows", "groups")
	x, weight := k.Tensor("x", "rows", "width"), k.Tensor("weight", "classes", "width")
	var bias kernel.Tensor
	if form.Biased {
		bias = k.Tensor("bias", "classes")
	}
	row := newLossRow(k, form.LossForm)
	r, chosen := row.r, row.logits.Masked(row.counts)

	logit := k.Sum("width", func(c kernel.Range) kernel.Value {
		return x.Load(r, c).Mul(weight.Masked(row.counts).Load(row.target, c))
	})
	if form.Biased {
		logit = logit.Add(bias.Masked(row.counts).Load(row.target))
	}
	logit = logit.CastLike(row.logits)
	shift := k.Max("groups", func(g kernel.Range) kernel.Value { return shifts.Load(r, g) })
	all := k.Sum("groups", func(g kernel.Range) kernel.Value { return sums.Load(r, g).Mul(shifts.Load(r, g).Sub(shift).Exp()) })
	others := all.Sub(chosen.Load(r, row.target)).MaximumScalar(0)

	row.peak = k.Where(shift.Eq(largest(k)), k.Number(math.Inf(1)), logit.Maximum(shift.Add(others.Log())))
	unshift := shift.Sub(finite(k, row.peak)).MinimumScalar(shiftPeriod).Exp()
	sum := exponentials(k, row.peak)(logit).Add(others.Mul(unshift))
	row.logSum = sum.Log()
	loss.Store(k.Where(row.counts, row.halfTerm(row.onTarget, logit).MulScalar(2), k.Number(0)), r)

	share := scales.Load(r).Mul(row.onTarget)
	counts := row.counts.And(share.NeScalar(0))
	factors.Store(k.Where(counts, share.Mul(unshift).Div(sum), k.Number(0)), r)
	row.logits.Masked(counts).Store(others.Neg(), r, row.target)
})
