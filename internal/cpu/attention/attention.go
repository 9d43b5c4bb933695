// Package attention computes scaled dot-product attention on the CPU.
package attention

import (
	"math"

	"github.com/slate/slate/internal/cpu/gemm"
	"github.com/slate/slate/internal/device"
)

func dot(x, y *device.View, b, h, i, g, j int) (sum float64) {
	for d := range x.Sizes[3] {
		sum += gemm.Get(x, b, h, i, d) * gemm.Get(y, b, g, j, d)
	}
	return sum
}

// sums holds the rows of a result in float64 until they are complete.
type sums map[[3]int][]float64

func (s sums) add(y, x *device.View, w float64, b, h, i, g, j int) {
	row := s[[3]int{b, h, i}]
	if row == nil {
		row = make([]float64, x.Sizes[3])
		s[[3]int{b, h, i}] = row
	}
	for d := range row {
		row[d] += w * gemm.Get(x, b, g, j, d)
		gemm.Set(y, row[d], b, h, i, d)
	}
}

func rows(v *device.View, visit func(b, h, i int)) {
	for r := range v.Sizes[0] * v.Sizes[1] * v.Sizes[2] {
		visit(r/v.Sizes[2]/v.Sizes[1], r/v.Sizes[2]%v.Sizes[1], r%v.Sizes[2])
	}
}

func scores(a *device.Attention, b, h, i int) (group int, s []float64) {
	group, keys := h/(a.Q.Sizes[1]/a.K.Sizes[1]), a.K.Sizes[2]
	if a.Causal {
		keys += i + 1 - a.Q.Sizes[2]
	}
	for j := range keys {
		s = append(s, a.Scale*dot(&a.Q, &a.K, b, h, i, group, j))
	}
	return group, s
}

// Forward computes a.Out and a.LogSumExp.
func Forward(a *device.Attention, _ device.Allocator) error {
	out := sums{}
	rows(&a.Q, func(b, h, i int) {
		g, s := scores(a, b, h, i)
		top, sum := math.Inf(-1), 0.0
		for _, x := range s {
			top = max(top, x)
		}
		for _, x := range s {
			sum += math.Exp(x - top)
		}
		for j, x := range s {
			out.add(&a.Out, &a.V, math.Exp(x-top)/sum, b, h, i, g, j)
		}
		gemm.Set(&a.LogSumExp, top+math.Log(sum), b, h, i)
	})
	return nil
}

// Backward computes the gradients of Q, K and V.
func Backward(a *device.Attention, d *device.AttentionGrads, _ device.Allocator) error {
	q, k, v := sums{}, sums{}, sums{}
	rows(&a.Q, func(b, h, i int) {
		g, s := scores(a, b, h, i)
		delta := dot(&a.Out, &d.Out, b, h, i, h, i)
		for j, x := range s {
			p := math.Exp(x - gemm.Get(&a.LogSumExp, b, h, i))
			ds := a.Scale * p * (dot(&d.Out, &a.V, b, h, i, g, j) - delta)
			v.add(&d.V, &d.Out, p, b, g, j, h, i)
			q.add(&d.Q, &a.K, ds, b, h, i, g, j)
			k.add(&d.K, &a.Q, ds, b, g, j, h, i)
		}
	})
	return nil
}
