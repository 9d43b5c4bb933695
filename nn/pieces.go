package nn

import (
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/tensor"
)

// InPieces runs a layer that treats each row alone, such as an MLP, on at most Rows of them at a time. A row is the
// last dimension. Inside a Checkpoint, the backward then computes one piece again at a time, and so holds little.
//
// Its Params have the names that they have in the layer.
type InPieces struct {
	Layer
	Rows int
}

// pieceTile divides the rows of a large piece, which suits a product.
const pieceTile = 128

// Forward maps [..., in] to [..., out].
func (l InPieces) Forward(x *tensor.Tensor) *tensor.Tensor {
	if l.Layer == nil || l.Rows < 1 {
		panic(tensor.NewError(tensor.ErrArgument, "InPieces", "it needs a Layer and at least one row, but has %T and %d", l.Layer, l.Rows))
	}
	if x.Dim() < 2 || x.Numel() == 0 || x.Numel()/x.Size(-1) <= l.Rows {
		return l.Layer.Forward(x)
	}
	return x.Scope().Nest(func() *tensor.Tensor {
		flat := x.Reshape(-1, x.Size(-1))
		rows := flat.Size(0)
		piece := min(layout.CeilDiv(rows, layout.CeilDiv(rows, l.Rows)*pieceTile)*pieceTile, l.Rows)
		var results []*tensor.Tensor
		for first := 0; first < rows; first += piece {
			results = append(results, l.Layer.Forward(flat.Slice(0, first, min(first+piece, rows))))
		}
		y := tensor.Cat(0, results...)
		return y.View(append(x.Shape()[:x.Dim()-1], y.Shape()[1:]...)...)
	})
}
