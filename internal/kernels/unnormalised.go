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
// A factor may be 1e19 times smaller than the gradient of its row's loss, or 1e14 times larger.

// A group's level is a multiple of the period, which the logits' own type holds exactly. Level 0 is for the
// peaks from lowestPeak up to a period more, which include most models'.
const levelPeriod, lowestPeak = 64, -16

// shiftAt returns what lies midway between the peaks of a level.
func shiftAt(k *kernel.Builder, level kernel.Value) kernel.Value {
	return finite(k, level).AddScalar(lowestPeak + levelPeriod/2)
}

// reshifting returns the factor that brings a term from its level to the highest.
func reshifting(k *kernel.Builder, level, highest kernel.Value) kernel.Value {
	return shiftAt(k, level).Sub(shiftAt(k, highest)).Exp()
}

// Exponentiate takes sums and levels, to be written for each group, and the logits (rows, groups, members), over which it stores their terms.
var Exponentiate = kernel.New("exponentiate", func(k *kernel.Builder) {
	sums, levels := k.Tensor("sums", "rows", "groups"), k.Tensor("levels", "rows", "groups")
	logits := k.Tensor("logits", "rows", "groups", "members")
	r, g := k.Grid("rows"), k.Grid("groups")
	peak := k.Max("members", func(c kernel.Range) kernel.Value { return logits.Load(r, g, c) })
	level := peak.SubScalar(lowestPeak).MulScalar(1.0 / levelPeriod).Floor().MulScalar(levelPeriod)
	shift := shiftAt(k, level)
	// The sum is of what is stored, so that taking the target's term from it leaves just the others.
	sums.Store(k.Sum("members", func(c kernel.Range) kernel.Value {
		term := logits.Load(r, g, c).Minimum(largest(k)).Sub(shift).Exp().CastLike(logits)
		logits.Store(term, r, g, c)
		return term
	}), r, g)
	levels.Store(level, r, g)
})

// Reshift takes the levels and the terms. It brings each group to its row's highest level, and touches none that is there already.
// A row with a NaN becomes zeros, so that a factor of 0 can leave it out.
var Reshift = kernel.New("reshift", func(k *kernel.Builder) {
	levels, terms := k.Tensor("levels", "rows", "groups"), k.Tensor("terms", "rows", "groups", "members")
	r := k.Grid("rows")
	highest := k.Max("groups", func(g kernel.Range) kernel.Value { return levels.Load(r, g) })
	uneven := highest.Ne(k.Min("groups", func(g kernel.Range) kernel.Value { return levels.Load(r, g) }))
	k.Loop("groups", func(g kernel.Range) {
		level := levels.Load(r, g)
		lower := terms.Masked(uneven.And(level.Ne(highest)))
		k.Tiles("members", func(c kernel.Range) {
			lower.Store(k.Where(highest.IsNaN(), k.Number(0), lower.Load(r, g, c).Mul(reshifting(k, level, highest))), r, g, c)
		})
	})
})

// LayerLossForm is a LossForm that is not Smoothed, of an output layer.
type LayerLossForm struct {
	LossForm
	Biased bool
}

// LossOfTerms takes loss and factors, to be written for each row; the gradient of each row's loss; the sums and the levels; the layer's
// x, weight and, if Biased, bias; and the terms (rows, classes), after Reshift. It replaces each target's term so that a row times
// its factor is the gradient of the logits. It computes the target's logit again, since that one's term may have underflowed.
var LossOfTerms = variants("loss_of_terms", func(k *kernel.Builder, form LayerLossForm) {
	loss, factors, scales := k.Tensor("loss", "rows"), k.Tensor("factors", "rows"), k.Tensor("scale", "rows")
	sums, levels := k.Tensor("sums", "rows", "groups"), k.Tensor("levels", "rows", "groups")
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
	highest := k.Max("groups", func(g kernel.Range) kernel.Value { return levels.Load(r, g) })
	all := k.Sum("groups", func(g kernel.Range) kernel.Value {
		return sums.Load(r, g).Mul(reshifting(k, levels.Load(r, g), highest))
	})
	others := all.Sub(chosen.Load(r, row.target)).MaximumScalar(0)

	shift := shiftAt(k, highest)
	row.peak = k.Where(highest.EqScalar(math.Inf(1)), highest, logit.Maximum(shift.Add(others.Log())))
	unshift := shift.Sub(finite(k, row.peak)).MinimumScalar(levelPeriod).Exp()
	sum := exponentials(k, row.peak)(logit).Add(others.Mul(unshift))
	row.logSum = sum.Log()
	loss.Store(k.Where(row.counts, row.halfTerm(row.onTarget, logit).MulScalar(2), k.Number(0)), r)

	share := scales.Load(r).Mul(row.onTarget)
	counts := row.counts.And(share.NeScalar(0))
	factors.Store(k.Where(counts, share.Mul(unshift).Div(sum), k.Number(0)), r)
	row.logits.Masked(counts).Store(others.Neg(), r, row.target)
})
