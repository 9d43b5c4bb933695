package nn_test

import (
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func TestALayerInPiecesComputesWhatItDoesWhole(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		l := adapted(t, s, dtype.Float64, true, false, 12, 8)
		x := tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.Float64, 7, 3, 24).Transpose(0, 1)
		results := func(layer nn.Layer) []*tensor.Tensor {
			return append(lossAndGrads(t, l, x, func(x *tensor.Tensor) *tensor.Tensor { return layer.Forward(x).Square().Sum() }), layer.Forward(x))
		}
		want := results(l)
		for _, rows := range []int{1, 4, 20, 21} {
			for i, got := range results(nn.InPieces{Layer: l, Rows: rows}) {
				tensortest.Same(t, "a result", got, want[i], 1e-9)
			}
		}
		tensortest.Equal(t, "a name", nn.NamedParams(nn.InPieces{Layer: l})[0].Name, nn.NamedParams(l)[0].Name)
		tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.InPieces{Layer: l}.Forward(x) })
		tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.InPieces{Rows: 1}.Forward(x) })
	})
}

func TestAnMLPInPiecesFitsWhereItsProductsWouldNot(t *testing.T) {
	const rows, inner = 600, 256
	const budget = rows * 2 * inner * 4 // the gates and the ups alone
	for piece, fits := range map[int]bool{rows: false, 128: true} {
		err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			mlp := nn.InPieces{Layer: nn.NewSwiGLU(s, tensor.NewGenerator(1), 4, inner), Rows: piece}
			releaseLater(t, mlp)
			x := tensor.Randn(s, tensor.NewGenerator(2), dtype.Float32, 2, rows/2, 4).RequireGrad()
			return s.Checkpoint(func() *tensor.Tensor { return mlp.Forward(x) }).Square().Sum().Backward()
		}, tensor.MemoryBudget(budget))
		if fits != (err == nil) {
			t.Errorf("in pieces of %d rows: %v", piece, err)
		}
	}
}
