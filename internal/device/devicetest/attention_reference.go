package devicetest

import (
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
)

// term is what one key adds to a query's output.
type term struct {
	key, biasAt int
	slope, kept float64 // of the soft cap; the factor of dropout
}

func (h Heads) reference(in headsInputs) headsResults {
	like := func(a *array) []float64 {
		if a == nil {
			return nil
		}
		return make([]float64, len(a.values))
	}
	out, qGrad, kGrad, vGrad, biasGrad := like(in.outGrad), like(in.q), like(in.k), like(in.v), like(in.bias)
	logSumExp := make([]float64, h.B*h.H*h.L)
	for query := range logSumExp {
		q, outGrad := row(in.q.values, query, h.D), row(in.outGrad.values, query, h.E)
		terms, weights := h.scores(in, query)
		logSumExp[query] = softmax(weights)
		for j, t := range terms {
			addScaled(row(out, query, h.E), weights[j]*t.kept, row(in.v.values, t.key, h.E))
			addScaled(row(vGrad, t.key, h.E), weights[j]*t.kept, outGrad)
		}
		mean := dot(outGrad, row(out, query, h.E))
		for j, t := range terms {
			scoreGrad := weights[j] * (t.kept*dot(outGrad, row(in.v.values, t.key, h.E)) - mean)
			addScaled(row(qGrad, query, h.D), h.scale()*t.slope*scoreGrad, row(in.k.values, t.key, h.D))
			addScaled(row(kGrad, t.key, h.D), h.scale()*t.slope*scoreGrad, q)
			if in.bias != nil {
				biasGrad[t.biasAt] += scoreGrad
			}
		}
	}
	return headsResults{out, logSumExp, qGrad, kGrad, vGrad, biasGrad}
}

// scores returns the keys that a query of [B, H, L] sees, and its scores of them.
func (h Heads) scores(in headsInputs, query int) (terms []term, scores []float64) {
	for key := range h.S {
		at := [4]int{query / h.L / h.H, query / h.L % h.H, query % h.L, key}
		if !h.sees(at[0], at[2], key) || in.mask != nil && in.mask.values[broadcastIndex(in.mask, at)] == 0 {
			continue
		}
		t := term{key: query/h.L/(h.H/h.G)*h.S + key, slope: 1, kept: h.kept(query*h.S + key)}
		score := h.scale() * dot(row(in.q.values, query, h.D), row(in.k.values, t.key, h.D))
		if h.SoftCap != 0 {
			fraction := math.Tanh(score / h.SoftCap)
			score, t.slope = h.SoftCap*fraction, 1-fraction*fraction
		}
		if in.bias != nil {
			t.biasAt = broadcastIndex(in.bias, at)
			score += in.bias.values[t.biasAt]
		}
		if !math.IsInf(score, -1) {
			terms, scores = append(terms, t), append(scores, score)
		}
	}
	return terms, scores
}

func (h Heads) sees(batch, query, key int) bool {
	start := 0
	for _, length := range h.Packed {
		if start += length; (query < start) != (key < start) {
			return false
		}
	}
	ahead := key - (h.S - h.L + query)
	return (!h.Causal || ahead <= 0) && (h.Window == 0 || max(ahead, -ahead) < h.Window) && (h.KeyLengths == nil || key < h.KeyLengths[batch])
}

// kept returns the factor that dropout gives weight i.
func (h Heads) kept(i int) float64 {
	dropped := ir.Uniform32(dropoutSeed, dropoutFirst+int64(i)) < float32(h.Dropout)
	if h.DType == dtype.Float64 {
		dropped = ir.Uniform(dropoutSeed, dropoutFirst+int64(i)) < h.Dropout
	}
	if dropped {
		return 0
	}
	return 1 / (1 - h.Dropout)
}

// broadcastIndex returns the row-major index of the element of a that lies over a score.
func broadcastIndex(a *array, at [4]int) (i int) {
	for d, size := range a.Shape() {
		i = i*size + at[d]%size
	}
	return i
}

// softmax turns scores into weights, and returns the log of their denominator.
func softmax(scores []float64) float64 {
	if len(scores) == 0 {
		return math.Inf(-1)
	}
	top, sum := slices.Max(scores), 0.0
	for _, s := range scores {
		sum += math.Exp(s - top)
	}
	for j, s := range scores {
		scores[j] = math.Exp(s-top) / sum
	}
	return top + math.Log(sum)
}

func row(values []float64, i, width int) []float64 { return values[i*width:][:width] }

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

func addScaled(y []float64, factor float64, x []float64) {
	for i := range x {
		y[i] += factor * x[i]
	}
}
