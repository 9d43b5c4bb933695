package devicetest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Heads describes an attention of seeded random operands. The sizes are named as in device.Attention.
type Heads struct {
	DType               dtype.DType
	B, H, G, L, S, D, E int
	Causal              bool
	Interleaved         bool // memory is ordered [batch, position, head], as a projection leaves it
	Gap                 int  // unused elements between rows
	// Shift is added to the scores of even queries and taken from those of odd ones, which softmax must not notice.
	Shift float64
}

// Attention checks Queue.Attention and Queue.AttentionBackward on every type and kind of shape.
func Attention(t *testing.T, d device.Device) {
	cases := []Heads{
		{B: 1, H: 1, G: 1, L: 1, S: 1, D: 1, E: 1},
		{B: 2, H: 4, G: 2, L: 5, S: 7, D: 3, E: 5, Gap: 1},
		{B: 1, H: 4, G: 2, L: 64, S: 64, D: 32, E: 32, Interleaved: true},
		{B: 2, H: 3, G: 1, L: 1, S: 150, D: 64, E: 64, Interleaved: true},
		{B: 1, H: 2, G: 2, L: 3, S: 90, D: 16, E: 24, Gap: 8},
		{B: 1, H: 2, G: 1, L: 70, S: 141, D: 9, E: 17, Gap: 3, Interleaved: true},
		{B: 1, H: 1, G: 1, L: 17, S: 17, D: 136, E: 72},
		{B: 1, H: 2, G: 1, L: 20, S: 33, D: 16, E: 16, Shift: 800},
		{B: 1, H: 2, G: 1, L: 2, S: 33, D: 16, E: 16, Shift: 800},
	}
	for _, h := range cases {
		for _, h.DType = range Floats {
			for _, h.Causal = range []bool{false, true} {
				t.Run(h.String(), func(t *testing.T) { h.Check(t, d) })
			}
		}
	}
	h := Heads{DType: dtype.Float32, B: 1, H: 2, G: 2, L: 40, S: 6, D: 8, E: 8}
	t.Run("more queries than keys", func(t *testing.T) { h.Check(t, d) })
}

func (h Heads) String() string {
	type fields Heads
	return fmt.Sprintf("%+v", fields(h))
}

// Run returns the output, the log-sum-exp and the gradients of Q, K and V, one after
// the other, and the most bytes of workspace that were held at once.
func (h Heads) Run(t *testing.T, d device.Device) (results []float64, workspace int) {
	f := newFixture(t, d)
	got := h.run(f, h.inputs(f))
	return slices.Concat(got[:]...), f.scratch.peak
}

// Check compares both passes with the reference, and returns the results that Run would.
func (h Heads) Check(t *testing.T, d device.Device) []float64 {
	f := newFixture(t, d)
	in := h.inputs(f)
	got, want := h.run(f, in), h.reference(in)
	// A score is rounded in proportion to its size, and exp makes that a relative error.
	relative := 2*epsilon[h.DType] + epsilon[sumType(h.DType)]*(32+4*h.Shift)
	for i, name := range resultNames {
		largest := 1.0
		for _, x := range want[i] {
			largest = max(largest, math.Abs(x))
		}
		f.compare(name, got[i], want[i], func(int) float64 { return relative * largest })
	}
	return slices.Concat(got[:]...)
}

var resultNames = [...]string{"Out", "LogSumExp", "the gradient of Q", "the gradient of K", "the gradient of V"}

type (
	headsInputs  struct{ q, k, v, outGrad *array }
	headsResults [len(resultNames)][]float64
)

func (h Heads) scale() float64 { return 2 / math.Sqrt(float64(h.D)) }

func (h Heads) layout(heads, positions, width int) layout.Layout {
	if h.Interleaved {
		return padded(h.Gap, h.B, positions, heads, width).Transpose(1, 2)
	}
	return padded(h.Gap, h.B, heads, positions, width)
}

func (h Heads) inputs(f *fixture) headsInputs {
	query, key := f.uniform, f.uniform
	if h.Shift != 0 {
		query = func(i int) float64 {
			if i%h.D == 0 {
				return float64(1-i/h.D%2*2) * h.Shift / h.scale()
			}
			return f.uniform(i)
		}
		key = func(i int) float64 {
			if i%h.D == 0 {
				return 1
			}
			return f.uniform(i)
		}
	}
	return headsInputs{
		q:       f.array(h.DType, h.layout(h.H, h.L, h.D), query),
		k:       f.array(h.DType, h.layout(h.G, h.S, h.D), key),
		v:       f.array(h.DType, h.layout(h.G, h.S, h.E), f.uniform),
		outGrad: f.array(h.DType, h.layout(h.H, h.L, h.E), f.uniform),
	}
}

func (h Heads) run(f *fixture, in headsInputs) headsResults {
	like := func(a *array) *array { return f.array(h.DType, a.Layout, notANumber) }
	out, qGrad, kGrad, vGrad := like(in.outGrad), like(in.q), like(in.k), like(in.v)
	logSumExp := f.array(sumType(h.DType), layout.RowMajor(h.B, h.H, h.L), notANumber)
	a := device.Attention{
		Q: in.q.View, K: in.k.View, V: in.v.View, Out: out.View, LogSumExp: logSumExp.View,
		Scale: h.scale(), Causal: h.Causal,
	}
	f.must(f.Attention(&a))
	f.must(f.AttentionBackward(&a, &device.AttentionGrads{Out: in.outGrad.View, Q: qGrad.View, K: kGrad.View, V: vGrad.View}))
	return headsResults{f.download(out), f.download(logSumExp), f.download(qGrad), f.download(kGrad), f.download(vGrad)}
}

func (h Heads) reference(in headsInputs) headsResults {
	like := func(a *array) []float64 { return make([]float64, len(a.values)) }
	out, qGrad, kGrad, vGrad := like(in.outGrad), like(in.q), like(in.k), like(in.v)
	logSumExp := make([]float64, h.B*h.H*h.L)
	for query := range logSumExp {
		firstKey, keys := query/h.L/(h.H/h.G)*h.S, h.S
		if h.Causal {
			keys = h.S - h.L + query%h.L + 1
		}
		q, outGrad := row(in.q.values, query, h.D), row(in.outGrad.values, query, h.E)
		weights := make([]float64, keys)
		for j := range weights {
			weights[j] = h.scale() * dot(q, row(in.k.values, firstKey+j, h.D))
		}
		logSumExp[query] = softmax(weights)
		for j, w := range weights {
			addScaled(row(out, query, h.E), w, row(in.v.values, firstKey+j, h.E))
			addScaled(row(vGrad, firstKey+j, h.E), w, outGrad)
		}
		mean := dot(outGrad, row(out, query, h.E))
		for j, w := range weights {
			scoreGrad := h.scale() * w * (dot(outGrad, row(in.v.values, firstKey+j, h.E)) - mean)
			addScaled(row(qGrad, query, h.D), scoreGrad, row(in.k.values, firstKey+j, h.D))
			addScaled(row(kGrad, firstKey+j, h.D), scoreGrad, q)
		}
	}
	return headsResults{out, logSumExp, qGrad, kGrad, vGrad}
}

// softmax turns scores into weights, and returns the log of their denominator.
func softmax(scores []float64) float64 {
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
