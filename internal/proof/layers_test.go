package proof

import (
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// These ops mix the elements of a matrix, which a vector is as one row. Each is set up to keep the shape.

type matrix [][]*number

// unfit is the model's answer where an op is not to be run: the shape does not suit it, or a rounding could change a choice.
func unfit() *number { return constant(math.Inf(1)) }

func (m matrix) column(j int) []*number {
	return each(m, func(row []*number) *number { return row[j] })
}

// at reads zeros beyond the edges.
func (m matrix) at(i, j int) *number {
	if i < 0 || i >= len(m) || j < 0 || j >= len(m[0]) {
		return constant(0)
	}
	return m[i][j]
}

// ofMatrices returns an op that runs on two matrices of one shape, and whose model gives element (i, j).
func ofMatrices(name string, run func(a, b *T) *T, element func(a, b matrix, i, j int) *number) op {
	asMatrix := func(t *T, shape []int) *T {
		for t = t.Expand(shape...); t.Dim() < 2; {
			t = t.Unsqueeze(0)
		}
		return t
	}
	return op{name: name, element: element, run: func(a, b *T) *T {
		shape := a.Shape()
		if b != nil {
			b = asMatrix(b, shape)
		}
		return run(asMatrix(a, shape), b).Reshape(shape...)
	}}
}

func ofMatrix(name string, run func(a *T) *T, element func(a matrix, i, j int) *number) op {
	o := ofMatrices(name, func(a, _ *T) *T { return run(a) }, func(a, _ matrix, i, j int) *number { return element(a, i, j) })
	o.unary = true
	return o
}

// again returns a view that may be used more than once, even if t was donated.
func again(t *T) *T { return t.To(t.DType()) }

func differentiableOnce(o op) op {
	o.once = true
	return o
}

func total(numbers ...*number) *number { return cumSum(numbers)[len(numbers)-1] }

func average(numbers []*number) *number { return scale(total(numbers...), 1/float64(len(numbers))) }

func sub(a, b *number) *number { return add(a, scale(b, -1)) }

func sigmoid(a *number) *number { return pow(add(one(), exp(scale(a, -1))), -1) }

func moments(numbers []*number) (mean, variance *number) {
	mean = average(numbers)
	return mean, average(each(numbers, func(n *number) *number { return mul(sub(n, mean), sub(n, mean)) }))
}

// standardised has an eps of 1.
func standardised(x, mean, variance *number) *number {
	return mul(sub(x, mean), pow(add(variance, one()), -0.5))
}

func batchNormed(a matrix, i, j int) *number {
	if len(a) < 2 {
		return unfit()
	}
	mean, variance := moments(a.column(j))
	return standardised(a[i][j], mean, variance)
}

// window returns the elements of the 3×3 around (i, j) that exist.
func (m matrix) window(i, j int) (numbers []*number) {
	for _, row := range m[max(i-1, 0):min(i+2, len(m))] {
		numbers = append(numbers, row[max(j-1, 0):min(j+2, len(row))]...)
	}
	return numbers
}

func largest(numbers []*number) *number {
	best := numbers[0]
	for _, n := range numbers[1:] {
		if math.Abs(n.value-best.value) < 1e-6 && n != best {
			return unfit()
		}
		if n.value > best.value {
			best = n
		}
	}
	return copyOf(best)
}

var everyPosition = []tensor.WindowOption{tensor.Stride(1), tensor.Padding(1)}

// attention lets query i of a see the keys of b that sees allows. The values are a, and the bias is the first column of b.
func attention(name string, option func(a *T) tensor.AttentionOption, sees func(i, key, rows int) bool) op {
	return differentiableOnce(ofMatrices(name, func(a, b *T) *T {
		q, k := again(a).Unsqueeze(0).Unsqueeze(0), again(b).Unsqueeze(0).Unsqueeze(0)
		bias := k.Narrow(3, 0, 1).T().Expand(1, 1, q.Size(2), q.Size(2))
		return tensor.Attention(q, k, q, tensor.Scale(0.5), tensor.AttentionBias(bias), option(q))
	}, func(a, b matrix, i, j int) *number {
		var scores, values []*number
		for key := range a {
			if sees(i, key, len(a)) {
				scores, values = append(scores, add(scale(dot(a[i], b[key]), 0.5), b[key][0])), append(values, a[key][j])
			}
		}
		if scores == nil {
			return scale(a[i][j], 0)
		}
		return dot(softmax(scores), values)
	}))
}

var layerMakers = []op{
	ofMatrices("BatchNorm", func(a, b *T) *T {
		rows := b.Unbind(0)
		y, _, _ := a.BatchNorm(rows[0], rows[1], 1)
		return y
	}, func(a, b matrix, i, j int) *number {
		if len(a) < 2 {
			return unfit()
		}
		return add(mul(batchNormed(a, i, j), b[0][j]), b[1][j])
	}),
	ofMatrices("GroupNorm", func(a, b *T) *T { return a.GroupNorm(1, b.Select(0, 0), nil, 1) }, func(a, b matrix, i, j int) *number {
		mean, variance := moments(a[i])
		return mul(standardised(a[i][j], mean, variance), b[0][j])
	}),
	ofMatrix("MaxPool2d", func(a *T) *T { return a.Unsqueeze(0).MaxPool2d(3, everyPosition...) },
		func(a matrix, i, j int) *number { return largest(a.window(i, j)) }),
	ofMatrix("AvgPool2d", func(a *T) *T { return a.Unsqueeze(0).AvgPool2d(3, everyPosition...) },
		func(a matrix, i, j int) *number { return scale(total(a.window(i, j)...), 1.0/9) }),
	ofMatrix("Interpolate and AdaptiveAvgPool", func(a *T) *T {
		width := a.Size(1)
		return a.Interpolate(tensor.Bilinear, 2*width).AdaptiveAvgPool(width)
	}, func(a matrix, i, j int) *number {
		return add(scale(a[i][j], 0.75), scale(add(a[i][max(j-1, 0)], a[i][min(j+1, len(a[i])-1)]), 0.125))
	}),

	// The kernel is b, and the image is padded at its ends.
	ofMatrices("Conv2d", func(a, b *T) *T {
		rows, columns := a.Size(0), a.Size(1)
		y := a.Unsqueeze(0).Conv2d(b.Unsqueeze(0).Unsqueeze(0), nil, tensor.Padding(rows-1, columns-1))
		return y.Narrow(1, rows-1, rows).Narrow(2, columns-1, columns).Clone()
	}, func(a, b matrix, i, j int) (y *number) {
		y = constant(0)
		for r, row := range b {
			for c, w := range row {
				y = add(y, mul(a.at(i+r, j+c), w))
			}
		}
		return y
	}),
	// Each row is a channel, whose kernel has one element.
	ofMatrices("ConvTranspose1d", func(a, b *T) *T {
		b = again(b)
		return a.ConvTranspose1d(b.Narrow(1, 0, 1).Unsqueeze(1), b.Select(1, -1), tensor.Groups(a.Size(0)))
	}, func(a, b matrix, i, j int) *number { return add(mul(a[i][j], b[i][0]), b[i][len(b[i])-1]) }),

	attention("SlidingWindow", func(*T) tensor.AttentionOption { return tensor.SlidingWindow(2) },
		func(i, key, _ int) bool { return max(i-key, key-i) < 2 }),
	attention("KeyLengths", func(q *T) tensor.AttentionOption { return tensor.KeyLengths([]int{q.Size(2) - 1}) },
		func(_, key, rows int) bool { return key < rows-1 }),
	attention("AttentionMask", func(q *T) tensor.AttentionOption {
		return tensor.AttentionMask(tensor.Eye(q.Scope(), dtype.Float64, q.Size(2)).EqScalar(0))
	}, func(i, key, _ int) bool { return i != key }),
}

// layers are those of a program that have Params of their own, with the model of the running statistics.
type layers struct {
	Norm                  *nn.BatchNorm
	GRU                   *nn.GRU
	mean, variance, count []float64
}

func newLayers(s *tensor.Scope) *layers {
	wide := nn.DType(dtype.Float64)
	l := &layers{
		Norm: nn.NewBatchNorm(s, side, wide), GRU: nn.NewGRU(s, nil, 1, 1, wide, nn.Init(nn.Constant(0.5))),
		mean: make([]float64, side), variance: slices.Repeat([]float64{1}, side), count: []float64{0},
	}
	l.Norm.Eps, l.Norm.Momentum = 1, 0.25
	nn.Freeze(l)
	return l
}

// statefulMakers use the program's layers. However often a result is computed, the statistics must
// move once, and an evaluation must keep the statistics that it read.
func (p *program) statefulMakers() []op {
	l := p.layers
	var batch matrix // of the last call of the model
	training := ofMatrix("a BatchNorm in training", func(a *T) *T {
		for j := range side {
			mean, variance := moments(batch.column(j))
			l.mean[j] += 0.25 * (mean.value - l.mean[j])
			l.variance[j] += 0.25 * (variance.value*float64(len(batch))/float64(len(batch)-1) - l.variance[j])
		}
		l.count[0], p.wrote = l.count[0]+1, true
		return l.Norm.Forward(a)
	}, func(a matrix, i, j int) *number {
		if batch = a; len(a[i]) != side {
			return unfit()
		}
		return batchNormed(a, i, j)
	})
	evaluation := ofMatrix("a BatchNorm in evaluation", func(a *T) (y *T) {
		p.s.Eval(func() { y = l.Norm.Forward(a) })
		return y
	}, func(a matrix, i, j int) *number {
		if len(a[i]) != side {
			return unfit()
		}
		return standardised(a[i][j], constant(l.mean[j]), constant(l.variance[j]))
	})
	gru := differentiableOnce(ofMatrices("GRU", func(a, b *T) *T {
		y, _ := l.GRU.Apply(a.Unsqueeze(2), nn.RecurrentPass{Hidden: b.Narrow(1, 0, 1).Unsqueeze(0)})
		return y
	}, func(a, b matrix, i, j int) *number {
		h := b[i][0]
		for _, x := range a[i][:j+1] {
			gate := sigmoid(scale(add(x, h), 0.5))
			candidate := tanh(scale(add(x, mul(gate, h)), 0.5))
			h = add(candidate, mul(gate, sub(h, candidate)))
		}
		return h
	}))
	return []op{training, training, training, evaluation, evaluation, gru}
}

func (p *program) compareStatistics() {
	l := p.layers
	for buffer, want := range map[*tensor.Param][]float64{l.Norm.RunningMean: l.mean, l.Norm.RunningVar: l.variance, l.Norm.NumBatchesTracked: l.count} {
		value := buffer.Value(p.s)
		p.same("a running statistic", value, want)
		value.Release()
	}
}

// maker and writer mostly pick one of the simple ops, which reach more of the engine for their cost.
func (p *program) maker() op {
	if p.chance(5) {
		return pick(p, pick(p, [][]op{p.layerMakers, everydayMakers}))
	}
	return pick(p, p.makers)
}

func (p *program) writer() op {
	if p.chance(5) {
		return pick(p, everydayWriters)
	}
	return pick(p, writers)
}
