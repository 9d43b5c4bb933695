package flash

import (
	"math"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/kernel"
)

// pass is one of the kernels. No sum in them is atomic but that of a bias's gradient, so all other results repeat exactly.
type pass uint8

const (
	forwardPass pass = iota
	// These two stand for forwardPass where queries are few.
	partPass
	mergePass
	queryPass
	keyValuePass
	// These two stand for keyValuePass where a thread cannot hold the sums of both.
	keyPass
	valuePass
)

var passes = [...]struct {
	name   string
	define func(*program)
}{
	forwardPass:  {"attention", (*program).forward},
	partPass:     {"attention_part", (*program).forward},
	mergePass:    {"attention_merge", (*program).merge},
	queryPass:    {"attention_query_grad", (*program).queryGrad},
	keyValuePass: {"attention_key_value_grad", (*program).keyValueGrad},
	keyPass:      {"attention_key_grad", (*program).keyValueGrad},
	valuePass:    {"attention_value_grad", (*program).keyValueGrad},
}

// ofKeys reports whether a program has a tile of the keys, and not of the queries.
func (p pass) ofKeys() bool { return p >= keyValuePass }

func (p *program) forward() {
	q, softmax, out := p.rows(queries), p.newSoftmax(), p.sumFor(output)
	p.overKeys(func() {
		k, v := p.rows(keys), p.rows(values)
		p.unlessHidden(func(score scorer) {
			dots, drop := p.dots(q, k), p.dropout()
			scores, _ := score(dots)
			weights, fall := softmax.weigh(scores)
			out.Set(out.Get().Mul(fall).Add(p.weighted(drop(weights), v)))
		})
	})
	peak, sum := softmax.peak.Get(), softmax.sum.Get()
	if p.pass == partPass {
		p.storeResult(partSums, out.Get())
		p.result(partPeaks).store(peak)
		p.result(partTotals).store(sum)
		return
	}
	p.storeResult(output, p.mean(out.Get(), sum))
	p.result(logSumExp).store(p.logSumExp(peak, sum))
}

// merge joins the parts, with a program for each element of the output.
func (p *program) merge() {
	p.declare(output, rowDims(false, "depth")...)
	p.batch, p.group, p.member, p.query = p.Grid("batch"), p.Grid("groups"), p.Grid("members"), p.Grid("queries")
	column, peaks := p.Grid("depth"), p.declareRows(partPeaks, false, "parts")
	peak := p.Max("parts", func(part kernel.Range) kernel.Value { return peaks.load(part) })
	var sum, weighted kernel.Value
	p.Tiles("parts", func(part kernel.Range) {
		fall := peaks.load(part).Sub(peak).Mul(p.scalars.scale).Exp()
		sum = p.declareRows(partTotals, false, "parts").load(part).Mul(fall).Sum()
		weighted = p.declareRows(partSums, false, "parts", "depth").load(part, column).Mul(fall).Sum()
	})
	p.result(output, "depth").store(p.mean(weighted, sum), column)
	to := p.result(logSumExp)
	to.Masked(column.Iota().EqScalar(0)).Store(p.logSumExp(peak, sum), to.at...)
}

// statistics is what the backward needs of each query. The weight of a score is power(exponent(score - shift) - logSum).
type statistics struct {
	shift, logSum kernel.Value
	mean          kernel.Value // the weighted mean of the gradients of the weights, which lack the factor that makes up for dropout
}

func (p *program) statistics() statistics {
	return statistics{p.perQuery(shifts).load(), p.perQuery(logSums).load(), p.perQuery(means).load()}
}

// measure returns the statistics, and stores them for the passes over the keys. If a log-sum-exp of its tile is too coarse,
// it finds them all from the very scores and gradients that the passes compute.
func (p *program) measure(q, grad rows) statistics {
	saved := p.perQuery(logSumExp).load()
	saved = p.Where(saved.EqScalar(math.Inf(-1)), p.Number(0), saved) // the scores are all -∞ too, and their weights must be 0
	shift, logSum := p.Var(p.Number(0).Broadcast(p.query)), p.Var(saved)
	mean := p.Var(p.dots(grad, p.rows(output)).Mul(p.scalars.kept))
	p.when(saved.Abs().MaxAlong(p.query).LeScalar(device.CoarseLogSumExp).Not(), func() {
		softmax, sum := p.newSoftmax(), p.Var(p.Number(0).Broadcast(p.query))
		p.overKeys(func() {
			k, v := p.rows(keys), p.rows(values)
			p.unlessHidden(func(score scorer) {
				scores, _ := score(p.dots(q, k))
				weights, fall := softmax.weigh(scores)
				sum.Set(sum.Get().Mul(fall).Add(p.Dot(weights, p.dropout()(p.dots(grad, v)), p.key)))
			})
		})
		shift.Set(softmax.peak.Get())
		logSum.Set(p.total(softmax.sum.Get()).Div(p.scalars.shrink).Log())
		mean.Set(sum.Get().Mul(p.total(softmax.sum.Get()).Reciprocal()))
	})
	found := statistics{shift.Get(), logSum.Get().MulScalar(p.unit()), mean.Get()}
	p.perQuery(shifts).store(found.shift)
	p.perQuery(logSums).store(found.logSum)
	p.perQuery(means).store(found.mean)
	return found
}

func (p *program) weights(scores kernel.Value, of statistics) kernel.Value {
	return p.power(p.exponent(scores.Sub(of.shift)).Sub(of.logSum))
}

func (p *program) queryGrad() {
	q, grad := p.rows(queries), p.rows(outputGrad)
	of, sum := p.measure(q, grad), p.sumFor(queryGrad)
	p.overKeys(func() {
		k, v := p.rows(keys), p.rows(values)
		p.unlessHidden(func(score scorer) {
			dots, weightGrads, drop := p.dots(q, k), p.dots(grad, v), p.dropout()
			scores, slope := score(dots)
			scoreGrads := p.weights(scores, of).Mul(drop(weightGrads).Sub(of.mean))
			if p.addsToBias {
				to := p.perScore(biasGrad)
				to.written.AtomicAdd(p.boosted(scoreGrads), to.at...)
			}
			sum.Set(sum.Get().Add(p.weighted(scoreGrads.Mul(slope), k)))
		})
	})
	p.storeResult(queryGrad, sum.Get().Mul(p.scalars.slope))
}

func (p *program) keyValueGrad() {
	ofKeys, ofValues := p.pass != valuePass, p.pass != keyPass
	k, v, keySum, valueSum := p.rows(keys), p.rows(values), p.sumFor(keyGrad), p.sumFor(valueGrad)
	p.overQueries(func() {
		q, grad, of := p.rows(queries), p.rows(outputGrad), p.statistics()
		p.unlessHidden(func(score scorer) {
			var weightGrads kernel.Value
			dots := p.dots(k, q)
			if ofKeys {
				weightGrads = p.dots(v, grad)
			}
			stays := p.dropout()(p.Number(1))
			scores, slope := score(dots)
			weights := p.weights(scores, of)
			if ofValues {
				valueSum.Set(valueSum.Get().Add(p.weighted(weights.Mul(stays), grad)))
			}
			if ofKeys {
				scoreGrads := weights.Mul(weightGrads.Mul(stays).Sub(of.mean))
				keySum.Set(keySum.Get().Add(p.weighted(scoreGrads.Mul(slope), q)))
			}
		})
	})
	if ofKeys {
		p.storeResult(keyGrad, keySum.Get().Mul(p.scalars.slope))
	}
	if ofValues {
		p.storeResult(valueGrad, p.boosted(valueSum.Get()))
	}
}
