package proof

import (
	"math"
	"slices"
)

// The model is autograd on single numbers, which never change. A write puts other numbers in a buffer.
//
// Grad may be asked about any of them, so no element of a result is another tensor's, or an operand
// of its neighbour. A slope reads an op's result just where Slate's derivative does.

// number is a value, and how it depends on older ones.
type number struct {
	value float64
	terms []term
}

// term is one operand. Its slope is a number too, so that a gradient can be differentiated.
type term struct {
	of    *number
	slope func() *number
}

func constant(value float64) *number { return &number{value: value} }

func one() *number { return constant(1) }

func add(a, b *number) *number { return &number{a.value + b.value, []term{{a, one}, {b, one}}} }

func mul(a, b *number) *number {
	return &number{a.value * b.value, []term{{a, func() *number { return b }}, {b, func() *number { return a }}}}
}

func scale(a *number, by float64) *number { return mul(a, constant(by)) }

func copyOf(a *number) *number { return scale(a, 1) }

func detach(a *number) *number { return constant(a.value) }

func sin(a *number) *number {
	return &number{math.Sin(a.value), []term{{a, func() *number { return sin(add(a, constant(math.Pi/2))) }}}}
}

func tanh(a *number) *number {
	y := constant(math.Tanh(a.value))
	y.terms = []term{{a, func() *number { return add(one(), scale(mul(y, y), -1)) }}}
	return y
}

func exp(a *number) *number {
	y := constant(math.Exp(a.value))
	y.terms = []term{{a, func() *number { return y }}}
	return y
}

func pow(a *number, n float64) *number {
	return &number{math.Pow(a.value, n), []term{{a, func() *number { return scale(pow(a, n-1), n) }}}}
}

func cumSum(row []*number) []*number {
	sum := constant(0)
	return each(row, func(n *number) *number {
		sum = add(sum, n)
		return copyOf(sum)
	})
}

func times(row []*number, factor *number) []*number {
	return each(row, func(n *number) *number { return mul(n, factor) })
}

func softmax(row []*number) []*number {
	powers := each(row, exp)
	y := each(times(powers, pow(cumSum(powers)[len(row)-1], -1)), detach)
	for i := range y {
		y[i].terms = []term{{row[i], func() *number { return y[i] }}}
		for j := range y {
			y[i].terms = append(y[i].terms, term{row[j], func() *number { return scale(mul(y[i], y[j]), -1) }})
		}
	}
	return y
}

// rotate turns a pair by the angle whose cosine is 0.6.
func rotate(pair []*number) []*number {
	return []*number{add(scale(pair[0], 0.6), scale(pair[1], -0.8)), add(scale(pair[1], 0.6), scale(pair[0], 0.8))}
}

func rmsNorm(row []*number) []*number {
	return times(row, pow(add(scale(dot(row, row), 1/float64(len(row))), one()), -0.5))
}

func swiGLU(gate, up *number) *number {
	return mul(mul(gate, up), pow(add(one(), exp(scale(gate, -1))), -1))
}

// behindAutograd is old with another value, through which gradient passes unchanged.
func behindAutograd(old *number, value float64) *number { return &number{value, []term{{old, one}}} }

func dot(a, b []*number) *number {
	sum := constant(0)
	for i := range a {
		sum = add(sum, mul(a[i], b[i]))
	}
	return sum
}

// gradients returns the gradient of Σ outputs·seeds with respect to each of inputs.
func gradients(outputs, seeds, inputs []*number) []*number {
	var order []*number
	sums := map[*number]*number{}
	var visit func(n *number)
	visit = func(n *number) {
		if sums[n] == nil {
			sums[n] = constant(0)
			for _, t := range n.terms {
				visit(t.of)
			}
			order = append(order, n)
		}
	}
	for _, n := range slices.Concat(inputs, outputs) {
		visit(n)
	}
	for i, n := range outputs {
		sums[n] = add(sums[n], seeds[i])
	}
	for _, n := range slices.Backward(order) {
		for _, t := range n.terms {
			sums[t.of] = add(sums[t.of], mul(sums[n], t.slope()))
		}
	}
	return each(inputs, func(n *number) *number { return copyOf(sums[n]) })
}

func each[From, To any](list []From, f func(From) To) []To {
	out := make([]To, len(list))
	for i, x := range list {
		out[i] = f(x)
	}
	return out
}

func zip(a, b []*number, f func(a, b *number) *number) []*number {
	out := make([]*number, len(a))
	for i := range a {
		out[i] = f(a[i], b[i])
	}
	return out
}

func valuesOf(numbers []*number) []float64 {
	return each(numbers, func(n *number) float64 { return n.value })
}

// buffer is the model of a storage.
type buffer struct {
	numbers []*number
	origins []*number // what the last tracked write put at each position, which is what Grad answers for
	early   []*number // the origins when it began to track a gradient, if it did not from the start
	version int
	isLeaf  bool
}

// window is the model of a view: the position in the buffer of each element, in row-major order.
type window struct {
	*buffer
	shape     []int
	positions []int
}

func newWindow(numbers []*number, shape []int) window {
	w := window{buffer: &buffer{numbers: slices.Clone(numbers), origins: slices.Clone(numbers)}, shape: shape}
	for i := range numbers {
		w.positions = append(w.positions, i)
	}
	return w
}

// remap returns the window of the given shape whose element at each index is w's at source(index).
func (w window) remap(shape []int, source func(index []int) []int) window {
	out := window{buffer: w.buffer, shape: shape}
	var fill func(index []int)
	fill = func(index []int) {
		if len(index) < len(shape) {
			for i := range shape[len(index)] {
				fill(append(index, i))
			}
			return
		}
		element := 0
		for d, i := range source(slices.Clone(index)) {
			element = element*w.shape[d] + i
		}
		out.positions = append(out.positions, w.positions[element])
	}
	fill(nil)
	return out
}

func (w window) broadcastsTo(shape []int) bool {
	lead := len(shape) - len(w.shape)
	return lead >= 0 && slices.EqualFunc(w.shape, shape[lead:], func(own, size int) bool { return own == size || own == 1 })
}

func (w window) broadcast(shape []int) window {
	return w.remap(shape, func(index []int) []int {
		index = index[len(shape)-len(w.shape):]
		for d := range index {
			index[d] %= w.shape[d]
		}
		return index
	})
}

func (w window) overlapsItself() bool {
	return len(slices.Compact(slices.Sorted(slices.Values(w.positions)))) < len(w.positions)
}

func (w window) read() []*number {
	return each(w.positions, func(position int) *number { return w.numbers[position] })
}

func (w window) asked() []*number {
	return each(w.positions, func(position int) *number { return w.origins[position] })
}

// startTracking forgets the reads from before the buffer had a history.
func (b *buffer) startTracking() {
	b.numbers = each(b.numbers, detach)
	b.origins, b.early = slices.Clone(b.numbers), slices.Clone(b.numbers)
}

// predatesTracking reports whether an element may have been read as a constant, so that Grad may refuse it.
func (w window) predatesTracking() bool {
	return w.early != nil && slices.ContainsFunc(w.positions, func(i int) bool { return w.origins[i] == w.early[i] })
}

func (w window) write(numbers []*number, tracked bool) {
	for i, position := range w.positions {
		if tracked {
			w.origins[position] = numbers[i]
		} else {
			numbers[i] = behindAutograd(w.numbers[position], numbers[i].value)
		}
		w.numbers[position] = numbers[i]
	}
	w.version++
}
