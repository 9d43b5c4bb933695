package flash

import (
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
)

// overKeys passes over the keys that the positions of the program's queries let them see.
func (p *program) overKeys(body func()) {
	i := p.query.Iota()
	from, to := p.Int(0), i.Add(p.scalars.end).Minimum(p.Size("keys"))
	if p.windowed {
		from = i.Add(p.scalars.first).MaximumScalar(0)
	}
	if p.padded {
		to = to.Minimum(p.declare(keyLengths, "batch").Load(p.batch))
	}
	if p.pass == partPass {
		from = from.Add(p.part.Iota().Mul(p.scalars.partLength))
		to = to.Minimum(from.Add(p.scalars.partLength))
	}
	from, to = p.withinSequence(from, to)
	p.TilesBetween("keys", from, to, func(j kernel.Range) {
		p.key = j
		body()
	})
}

// overQueries passes over the queries, of each member of the group, whose positions let them see the program's keys.
func (p *program) overQueries(body func()) {
	j := p.key.Iota()
	from, to := j.Sub(p.scalars.end).AddScalar(1), p.Size("queries")
	if p.padded {
		from = p.Where(j.Lt(p.declare(keyLengths, "batch").Load(p.batch)), from, to)
	}
	if p.windowed {
		to = j.Sub(p.scalars.first).AddScalar(1)
	}
	from, to = p.withinSequence(from, to)
	p.Loop("members", func(member kernel.Range) {
		p.TilesBetween("queries", from, to, func(i kernel.Range) {
			p.member, p.query = member, i
			body()
		})
	})
}

// withinSequence narrows bounds to those of the program's sequence.
func (p *program) withinSequence(from, to kernel.Value) (_, _ kernel.Value) {
	if !p.packed {
		return from, to
	}
	return from.Maximum(p.start), to.Minimum(p.end)
}

// scorer turns a tile of dot products into scores, which still lack the positive factor scalars.scale,
// and returns the slope of the soft cap with them.
type scorer func(dots kernel.Value) (scores, slope kernel.Value)

// unlessHidden runs body unless the mask and the bias hide all the current tile.
func (p *program) unlessHidden(body func(scorer)) {
	hidden, added := p.Number(math.Inf(-1)), p.Number(0)
	if p.biased {
		added = p.perScore(bias).load()
	}
	if p.masked {
		added = p.Where(p.perScore(mask).load(), added, hidden)
	}
	score := func(x kernel.Value) (_, slope kernel.Value) {
		switch slope = p.Number(1); {
		case p.capped:
			x = x.Mul(p.scalars.inner).Tanh()
			slope = slope.Sub(x.Square())
		case p.signed:
			x = x.Mul(p.scalars.inner)
		}
		if p.biased {
			x = x.Mul(p.scalars.outer).Add(added)
		}
		if p.masked {
			x = p.Where(added.Eq(hidden), hidden, x) // whatever the key holds
		}
		return x, slope
	}
	if !p.masked && !p.biased {
		body(score)
		return
	}
	p.when(added.MaxAlong(p.lanes(!p.pass.ofKeys())).MaxAlong(p.own()).Ne(hidden), func() { body(score) })
}

// dropout returns a function that zeroes the lanes of the current tile whose weights are dropped.
func (p *program) dropout() func(kernel.Value) kernel.Value {
	if !p.dropped {
		return func(x kernel.Value) kernel.Value { return x }
	}
	head := p.batch.Iota().Mul(p.Size("groups")).Add(p.group.Iota()).Mul(p.Size("members")).Add(p.member.Iota())
	row := head.Mul(p.Size("queries")).Add(p.query.Iota()).Mul(p.Size("keys")).Add(p.scalars.counter)
	dropped := p.Random(p.scalars.seed, row.Add(p.key.Iota())).Lt(p.scalars.dropout)
	return func(x kernel.Value) kernel.Value { return p.Where(dropped, p.Number(0), x) }
}

// boosted multiplies by the factor that makes up for dropout.
func (p *program) boosted(x kernel.Value) kernel.Value {
	if p.dropped {
		return x.Mul(p.scalars.boost)
	}
	return x
}

// Half types take their exponentials in base 2, which is one instruction. A logarithm in that base is unit times the natural one.
func (p *program) unit() float64 {
	if p.element.Size() == 2 {
		return math.Log2E
	}
	return 1
}

// exponent returns a difference of scores as the operand of power.
func (p *program) exponent(difference kernel.Value) kernel.Value {
	return difference.Mul(p.scalars.scale.MulScalar(p.unit()))
}

func (p *program) power(exponent kernel.Value) kernel.Value {
	if p.element.Size() == 2 {
		return exponent.Exp2()
	}
	return exponent.Exp()
}

// softmax is the state of a softmax over the keys that have passed, for each of the program's queries.
// Its weights have the factor scalars.shrink.
type softmax struct {
	*program
	peak, sum kernel.Var
}

// newSoftmax starts from a finite peak, which gives a score of -∞ the weight 0.
func (p *program) newSoftmax() softmax {
	lowest := -math.MaxFloat32
	if p.element == dtype.Float64 {
		lowest = -math.MaxFloat64
	}
	return softmax{p, p.Var(p.Number(lowest).Broadcast(p.own())), p.Var(p.Number(0).Broadcast(p.own()))}
}

// weigh returns the weights of a tile of scores, and the factor by which the earlier ones fall.
// The peak is subtracted before anything is multiplied, so the highest score has the weight 1 however large it is.
func (s softmax) weigh(scores kernel.Value) (weights, fall kernel.Value) {
	peak := s.peak.Get().Maximum(scores.MaxAlong(s.key))
	if weights = s.exponent(scores.Sub(peak)); s.element.Size() == 2 {
		weights = s.power(weights.Add(s.scalars.log2Shrink))
	} else {
		weights = s.power(weights).Mul(s.scalars.shrink)
	}
	fall = s.power(s.exponent(s.peak.Get().Sub(peak)))
	s.sum.Set(s.sum.Get().Mul(fall).Add(weights.SumAlong(s.key)))
	s.peak.Set(peak)
	return weights, fall
}

// total returns a sum of weights, or for a query that saw no key, something to divide its zeros by.
func (p *program) total(sum kernel.Value) kernel.Value { return sum.Maximum(p.scalars.shrink) }

// mean returns the output, given the values summed by weights of that sum.
func (p *program) mean(weighted, sum kernel.Value) kernel.Value {
	return p.boosted(weighted.Mul(p.total(sum).Reciprocal()))
}

func (p *program) logSumExp(peak, sum kernel.Value) kernel.Value {
	return peak.Mul(p.scalars.scale).Add(sum.Div(p.scalars.shrink).Log())
}
