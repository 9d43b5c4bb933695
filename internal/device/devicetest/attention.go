package devicetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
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
	Scale float64 // or 0 for 2/√D

	Window             int
	KeyLengths, Packed []int
	SoftCap, Dropout   float64
	// Mask and Bias name the dimensions, of "BHLS", along which each varies. There is none if that is empty.
	// Both hide some whole rows, and some whole blocks.
	Mask, Bias string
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
	for i := range withOptions {
		for j, element := range Floats {
			h := withOptions[i]
			if h.DType, h.Causal = element, (i+j)%2 == 0 && h.L <= h.S; !testing.Short() || j == i%len(Floats) {
				t.Run(h.String(), func(t *testing.T) {
					if !d.OnHost() {
						t.Parallel() // most of the time goes to compiling
					}
					h.Check(t, d)
				})
			}
		}
	}
}

// withOptions has each option alone and with others, for many queries and for few.
var withOptions = []Heads{
	{B: 1, H: 3, G: 1, L: 210, S: 210, D: 8, E: 8, Packed: []int{1, 130, 64, 3, 12}, Interleaved: true},
	{B: 1, H: 1, G: 1, L: 6, S: 6, D: 16, E: 16, Packed: []int{2, 4}},
	{B: 3, H: 2, G: 2, L: 70, S: 110, D: 8, E: 8, KeyLengths: []int{110, 0, 37}},
	{B: 3, H: 2, G: 1, L: 2, S: 300, D: 16, E: 8, KeyLengths: []int{299, 0, 130}, SoftCap: 1.5},
	{B: 1, H: 1, G: 1, L: 200, S: 290, D: 8, E: 16, Window: 70},
	{B: 2, H: 1, G: 1, L: 3, S: 300, D: 16, E: 16, Window: 150, KeyLengths: []int{300, 149}},
	{B: 2, H: 1, G: 1, L: 200, S: 30, D: 8, E: 8, Window: 9, KeyLengths: []int{30, 4}},
	{B: 1, H: 2, G: 1, L: 40, S: 100, D: 24, E: 24, SoftCap: 0.7},
	{B: 2, H: 2, G: 1, L: 35, S: 101, D: 8, E: 8, Dropout: 0.3},
	{B: 2, H: 2, G: 2, L: 70, S: 200, D: 8, E: 8, Mask: "BLS"},
	{B: 2, H: 2, G: 1, L: 1, S: 210, D: 16, E: 16, Mask: "BS", Bias: "HS"},
	{B: 1, H: 2, G: 1, L: 20, S: 20, D: 5, E: 3, Mask: "HL", Bias: "BHLS", Dropout: 0.5, Gap: 1},
	{B: 2, H: 3, G: 1, L: 70, S: 200, D: 8, E: 8, Bias: "LS"},
	{B: 2, H: 2, G: 2, L: 20, S: 33, D: 16, E: 16, Bias: "BS", Mask: "LS", Dropout: 0.1, Shift: 800},
	{B: 1, H: 2, G: 1, L: 150, S: 150, D: 8, E: 8, Packed: []int{100, 50}, Window: 40, SoftCap: 2, Dropout: 0.2, Mask: "HLS", Bias: "HLS"},
	{B: 1, H: 2, G: 1, L: 12, S: 40, D: 8, E: 8, Scale: -0.5, Bias: "S"},
	{B: 1, H: 2, G: 1, L: 12, S: 40, D: 8, E: 8, Scale: 1e-60},
	{B: 1, H: 2, G: 1, L: 2, S: 70, D: 264, E: 280, Window: 66},
	{B: 1, H: 2, G: 1, L: 10, S: 13, D: 264, E: 280, Bias: "LS", Dropout: 0.2, Shift: 800},
}

func (h Heads) String() string {
	type fields Heads
	return fmt.Sprintf("%+v", fields(h))
}

// Run returns the output, the log-sum-exp and the gradients of Q, K, V and the bias, one after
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
			if !math.IsInf(x, 0) {
				largest = max(largest, math.Abs(x))
			}
		}
		f.compare(name, got[i], want[i], func(int) float64 { return relative * largest })
	}
	return slices.Concat(got[:]...)
}

var resultNames = [...]string{"Out", "LogSumExp", "the gradient of Q", "the gradient of K", "the gradient of V", "the gradient of Bias"}

type (
	headsInputs  struct{ q, k, v, outGrad, mask, bias *array }
	headsResults [len(resultNames)][]float64
)

func (h Heads) scale() float64 { return cmp.Or(h.Scale, 2/math.Sqrt(float64(h.D))) }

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
		k:       f.array(h.DType, h.layout(h.G, h.S, h.D), h.unreadPastLengths(h.D, key)),
		v:       f.array(h.DType, h.layout(h.G, h.S, h.E), h.unreadPastLengths(h.E, f.uniform)),
		outGrad: f.array(h.DType, h.layout(h.H, h.L, h.E), f.uniform),
		mask:    h.overScores(f, h.Mask, dtype.Bool, 0, func(int) float64 { return 1 }),
		bias:    h.overScores(f, h.Bias, []dtype.DType{h.DType, sumType(h.DType)}[h.H%2], math.Inf(-1), f.uniform),
	}
}

// unreadPastLengths puts NaN in the padding of keys or values of that width, where a cache may hold anything.
func (h Heads) unreadPastLengths(width int, value func(int) float64) func(int) float64 {
	return func(i int) float64 {
		if key := i / width; h.KeyLengths != nil && key%h.S >= h.KeyLengths[key/h.S/h.G] {
			return math.NaN()
		}
		return value(i)
	}
}

// overScores returns an array that broadcasts to the scores, with some elements hidden, or nil if it varies along nothing.
func (h Heads) overScores(f *fixture, varies string, t dtype.DType, hidden float64, shown func(int) float64) *array {
	if varies == "" {
		return nil
	}
	shape := []int{h.B, h.H, h.L, h.S}
	for d, name := range "BHLS" {
		if !strings.ContainsRune(varies, name) {
			shape[d] = 1
		}
	}
	return f.array(t, padded(h.Gap, shape...), func(i int) float64 {
		if row, key := i/shape[3], i%shape[3]; row%7 == 3 || key >= 96 && key < 192 || key < 96 && f.random.IntN(4) == 0 {
			return hidden
		}
		return shown(i)
	})
}

// broadcast returns a's view with the shape of the scores.
func (h Heads) broadcast(a *array) (v device.View) {
	if a != nil {
		v = a.View
		v.Layout, _ = v.Expand([]int{h.B, h.H, h.L, h.S})
	}
	return v
}

const dropoutSeed, dropoutFirst = -77, 1<<32 - 1000

func (h Heads) run(f *fixture, in headsInputs) headsResults {
	like := func(a *array) *array { return f.array(h.DType, a.Layout, notANumber) }
	out, qGrad, kGrad, vGrad := like(in.outGrad), like(in.q), like(in.k), like(in.v)
	logSumExp := f.array(sumType(h.DType), layout.RowMajor(h.B, h.H, h.L), notANumber)
	a := device.Attention{
		Q: in.q.View, K: in.k.View, V: in.v.View, Out: out.View, LogSumExp: logSumExp.View,
		Scale: h.scale(), Causal: h.Causal, Window: h.Window, KeyLengths: h.KeyLengths, SoftCap: h.SoftCap,
		Mask: h.broadcast(in.mask), Bias: h.broadcast(in.bias), Dropout: device.Dropout{P: h.Dropout, Seed: dropoutSeed, First: dropoutFirst},
	}
	end := 0
	for _, length := range h.Packed {
		end += length
		a.SequenceEnds = append(a.SequenceEnds, end)
	}
	var biasGrad *array
	if in.bias != nil {
		biasGrad = f.array(sumType(h.DType), in.bias.Layout, func(int) float64 { return 0 })
	}
	f.must(f.Attention(&a))
	f.must(f.AttentionBackward(&a, &device.AttentionGrads{Out: in.outGrad.View, Q: qGrad.View, K: kGrad.View, V: vGrad.View, Bias: h.broadcast(biasGrad)}))
	var results headsResults
	for i, result := range []*array{out, logSumExp, qGrad, kGrad, vGrad, biasGrad} {
		if result != nil {
			results[i] = f.download(result)
		}
	}
	return results
}
