package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// Lines that lie side by side have kernels of their own, and the widest here are shared out among tasks.
func TestOpsDownColumnsAgreeWithThoseAlongRows(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		random := rand.New(rand.NewPCG(1, 2))
		for d, shape := range map[dtype.DType][]int{dtype.Float64: {2, 5, 19}, dtype.BFloat16: {3, 4, 16}, dtype.Float32: {1, 70, 1100}} {
			x, seed := tt.Normal(s, random, d, shape...), tt.Normal(s, random, d, shape...)
			for column, special := range []float64{math.Inf(-1), math.Inf(1), math.NaN(), -1e30} {
				x.Select(1, 1).Select(1, column).FillInPlace(special)
				x.Select(2, 4+column).FillInPlace(special)
			}
			seed.Select(2, 4).FillInPlace(0)
			for name, op := range map[string]func(x ten, dim int) ten{
				"Softmax": ten.Softmax, "SoftmaxInPlace": ten.SoftmaxInPlace, "LogSoftmax": ten.LogSoftmax, "LogSoftmaxInPlace": ten.LogSoftmaxInPlace,
				"Flip": func(x ten, dim int) ten { return x.Flip(dim) },
			} {
				run := func(x, seed ten, dim int) (y, grad ten) {
					x = x.Clone().RequireGrad()
					y = op(x.Clone(), dim)
					tt.Must(t, y.Backward(tensor.Seed(seed)))
					return y, x.Grad()
				}
				y, grad := run(x, seed, 1)
				wantY, wantGrad := run(x.T().Contiguous(), seed.T(), 2)
				tt.Same(t, fmt.Sprint(name, " in ", d), y, wantY.T(), tt.Tolerance(d))
				tt.Same(t, fmt.Sprint("the gradient of ", name, " in ", d), grad, wantGrad.T(), tt.Tolerance(d))
			}
		}
	})
}

func TestFlipAndGatherMoveElementsOfEverySize(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, d := range []dtype.DType{dtype.Uint8, dtype.Float16, dtype.Int32, dtype.Int64} {
			x := tensor.Arange(s, dtype.Int64, 0, 2*103, 1).View(2, 103)
			backward := tensor.Arange(s, dtype.Int64, 102, -1, -1)
			want := tensor.ToSlice[int64](x.Narrow(1, 0, 1).Add(backward))
			wantInts(t, fmt.Sprint("Flip in ", d), x.To(d).Flip(1), want...)
			wantInts(t, fmt.Sprint("Gather in ", d), x.To(d).Gather(1, backward.Repeat(2, 1)), want...)
		}
	})
}

func TestAGatherNamesThePositionOfABadIndex(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float32, 2, 9)
		for position := range 18 {
			indices := make([]int, 18)
			indices[position] = []int{9, -1}[position%2]
			err := tt.Refused(t, s, tensor.ErrIndex, func() { x.Gather(1, tensor.FromSlice(s, indices, 2, 9)) })
			if want := fmt.Sprint("at position ", []int{position / 9, position % 9}); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%v does not say %q", err, want)
			}
		}
		tt.Near(t, "the next op", x.Sum(), 18)
	})
}
