package arch

import (
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func TestAnMLPInPiecesFitsWhereItsProductsWouldNot(t *testing.T) {
	const rows, inner = 600, 256
	run := func(wrap func(nn.Layer) nn.Layer, budget int64) (grad []float64, err error) {
		err = tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			mlp := nn.NewSwiGLU(s, tensor.NewGenerator(1), 4, inner)
			x := tensor.Randn(s, tensor.NewGenerator(2), dtype.Float32, 2, rows/2, 4).RequireGrad()
			if err := s.Checkpoint(func() *tensor.Tensor { return wrap(mlp).Forward(x) }).Square().Sum().Backward(); err != nil {
				return err
			}
			grad = tensor.ToSlice[float64](x.Grad())
			return nil
		}, tensor.MemoryBudget(budget))
		return grad, err
	}
	const budget = rows * 2 * inner * 4 // the gates and the ups alone
	want, err := run(func(l nn.Layer) nn.Layer { return l }, 0)
	testenv.Check(t, err)
	got, err := run(func(l nn.Layer) nn.Layer { return inPieces{l, 256} }, budget)
	testenv.Check(t, err)
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-5*(1+math.Abs(b)) }) {
		t.Errorf("the gradient starts %v, want %v", got[:4], want[:4])
	}
}
