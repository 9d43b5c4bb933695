package tensor_test

import (
	"cmp"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// plain is a tensor in plain Go, for the references that ops are checked against.
type plain struct {
	shape []int
	data  []float64
}

type reference func(x ...plain) plain

func plainOf(t *tensor.Tensor) plain { return plain{t.Shape(), tensor.ToSlice[float64](t)} }

func (p plain) upload(s *tensor.Scope, d dtype.DType) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor { return tensor.FromSlice(s, p.data).To(d).View(p.shape...) })
}

// at reads an element, broadcasting p as far as index needs.
func (p plain) at(index ...int) float64 {
	position := 0
	for d, i := range index[len(index)-len(p.shape):] {
		position = position*p.shape[d] + i%p.shape[d]
	}
	return p.data[position]
}

// byIndex calls element with each index of shape, which it may change.
func byIndex(shape []int, element func(index []int) float64) plain {
	p, count := plain{shape: shape}, 1
	for _, size := range shape {
		count *= size
	}
	for position := range count {
		index := make([]int, len(shape))
		for d, size := range slices.Backward(shape) {
			index[d], position = position%size, position/size
		}
		p.data = append(p.data, element(index))
	}
	return p
}

func replaced(index []int, dim, i int) []int {
	return slices.Replace(slices.Clone(index), dim, dim+1, i)
}

// each broadcasts its operands to the shape of the first.
func each(f func(v ...float64) float64) reference {
	return func(x ...plain) plain {
		return byIndex(x[0].shape, func(index []int) float64 {
			values := make([]float64, len(x))
			for i := range x {
				values[i] = x[i].at(index...)
			}
			return f(values...)
		})
	}
}

func each1(f func(x float64) float64) reference {
	return each(func(v ...float64) float64 { return f(v[0]) })
}

func each2(f func(x, y float64) float64) reference {
	return each(func(v ...float64) float64 { return f(v[0], v[1]) })
}

// eachLine maps each line along dim to a new line. A scalar is a line of one element.
func eachLine(dim int, f func(line []float64) []float64) reference {
	return func(x ...plain) plain {
		p := x[0]
		if len(p.shape) == 0 {
			return plain{nil, f(slices.Clone(p.data))}
		}
		dim := (dim + len(p.shape)) % len(p.shape)
		length := len(f(make([]float64, p.shape[dim])))
		return byIndex(replaced(p.shape, dim, length), func(index []int) float64 {
			line := byIndex(p.shape[dim:dim+1], func(i []int) float64 { return p.at(replaced(index, dim, i[0])...) })
			return f(line.data)[index[dim]]
		})
	}
}

// folding reduces dims, or all if there is none, passing f the elements in row-major order.
func folding(f func(terms []float64) float64, keep bool, dims ...int) reference {
	return func(x ...plain) plain {
		p := x[0]
		var kept, dropped, inner []int
		for d, size := range p.shape {
			if len(dims) == 0 || slices.Contains(dims, d) || slices.Contains(dims, d-len(p.shape)) {
				kept, inner = append(kept, 1), append(inner, size)
			} else {
				kept, dropped, inner = append(kept, size), append(dropped, size), append(inner, 1)
			}
		}
		out := byIndex(kept, func(outer []int) float64 {
			return f(byIndex(inner, func(index []int) float64 {
				for d := range index {
					index[d] += outer[d]
				}
				return p.at(index...)
			}).data)
		})
		if !keep {
			out.shape = dropped
		}
		return out
	}
}

func plainBool(b bool) float64 { return plainIf(b, 1, 0) }

func plainIf(b bool, yes, no float64) float64 {
	if b {
		return yes
	}
	return no
}

func plainSum(terms []float64) (total float64) {
	for _, x := range terms {
		total += x
	}
	return total
}

func plainMean(terms []float64) float64 { return plainSum(terms) / float64(len(terms)) }

func mapped(line []float64, f func(x float64) float64) []float64 {
	return each1(f)(plain{[]int{len(line)}, line}).data
}

func plainVariance(correction float64) func([]float64) float64 {
	return func(terms []float64) float64 {
		mean := plainMean(terms)
		return plainSum(mapped(terms, func(x float64) float64 { return (x - mean) * (x - mean) })) / max(float64(len(terms))-correction, 0)
	}
}

func plainLogSumExp(terms []float64) float64 { return math.Log(plainSum(mapped(terms, math.Exp))) }

func plainLogSoftmax(line []float64) []float64 {
	total := plainLogSumExp(line)
	certain := plainSum(mapped(line, func(x float64) float64 { return plainBool(math.IsInf(x, 1)) }))
	return mapped(line, func(x float64) float64 { return plainIf(math.IsInf(x, 1), -math.Log(certain), x-total) })
}

// plainOrder returns the indices that sort line, with NaN as the largest value.
func plainOrder(line []float64, order tensor.Order) []float64 {
	indices := byIndex([]int{len(line)}, func(i []int) float64 { return float64(i[0]) }).data
	slices.SortStableFunc(indices, func(i, j float64) int {
		if order == tensor.Ascending {
			i, j = j, i
		}
		return cmp.Compare(-line[int(i)], -line[int(j)]) // which puts NaN first
	})
	return indices
}

func plainSort(line []float64, order tensor.Order) []float64 {
	return mapped(plainOrder(line, order), func(i float64) float64 { return line[int(i)] })
}

func plainArgMax(terms []float64) float64 { return plainOrder(terms, tensor.Descending)[0] }

func plainArgMin(terms []float64) float64 {
	return plainArgMax(mapped(terms, func(x float64) float64 { return -x }))
}

// plainGated is x·gate, with its limit where the gate has closed.
func plainGated(x, gate float64) float64 { return plainIf(gate == 0, 0, x*gate) }

func plainSigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// plainProduct multiplies a batch of matrices by a matrix, or a batch that broadcasts to it.
func plainProduct(x ...plain) plain {
	a, b, last := x[0], x[1], len(x[0].shape)-1
	return byIndex(replaced(a.shape, last, b.shape[len(b.shape)-1]), func(index []int) (total float64) {
		for k := range a.shape[last] {
			total += a.at(replaced(index, last, k)...) * b.at(replaced(index, last-1, k)...)
		}
		return total
	})
}

// plainIndices returns indices below size, with repeats.
func plainIndices(size int, shape ...int) plain {
	n := 0
	return byIndex(shape, func([]int) float64 {
		n++
		return float64((n*n + n/3) % size)
	})
}

// plainRemainder is Python's %.
func plainRemainder(x, y float64) float64 {
	rest := math.Mod(x, y)
	return plainIf(rest != 0 && rest < 0 != (y < 0), rest+y, rest)
}

// plainFloorDiv is Python's //.
func plainFloorDiv(x, y float64) float64 {
	switch {
	case y == 0:
		return x / y
	case math.IsInf(y, 0) && plainRemainder(x, y) == y:
		return -1
	}
	return math.Round((x - plainRemainder(x, y)) / y)
}

func plainProd(x []float64) float64 {
	product := 1.0
	for _, v := range x {
		product *= v
	}
	return product
}

func plainLength(p float64) func(x []float64) float64 {
	return func(x []float64) float64 {
		return math.Pow(plainSum(mapped(x, func(v float64) float64 { return math.Pow(math.Abs(v), p) })), 1/p)
	}
}
