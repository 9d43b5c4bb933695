package arch

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// MostRows returns how many positions a model's MLP takes at once. More run in pieces of half that many.
func MostRows(c *config.Model) int {
	const mostInner = 1 << 28 // elements
	return mostInner / c.MLP
}

// inPieces runs a layer on some rows at a time if there are many, so that a backward which computes it again holds little.
// That goes by the size alone, and so no choice about memory changes a sum's order.
type inPieces struct {
	nn.Layer
	most int // rows
}

func (l inPieces) Forward(x *tensor.Tensor) *tensor.Tensor {
	rows := x.Numel() / x.Size(-1)
	if rows <= l.most {
		return l.Layer.Forward(x)
	}
	return x.Scope().Nest(func() *tensor.Tensor {
		flat, piece := x.Reshape(rows, -1), max(l.most/2/pieceTile*pieceTile, 1)
		var results []*tensor.Tensor
		for first := 0; first < rows; first += piece {
			results = append(results, l.Layer.Forward(flat.Slice(0, first, min(first+piece, rows))))
		}
		return tensor.Cat(0, results...).View(x.Shape()...)
	})
}

// pieceTile divides the rows of a piece, which suits a product.
const pieceTile = 128
