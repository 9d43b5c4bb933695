package arch

import (
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// PieceRows returns how many of so many positions a model's MLP takes at once.
func PieceRows(c *config.Model, rows int) int {
	if !c.Gated {
		return rows
	}
	return inPieces{most: mostRows(c)}.piece(rows)
}

func mostRows(c *config.Model) int {
	const mostInner = 1 << 28 // elements
	return mostInner / c.MLP
}

// inPieces runs a layer on some rows at a time if there are many, so that a backward which computes it again holds little.
// That goes by the size alone, and so no choice about memory changes a sum's order.
type inPieces struct {
	nn.Layer
	most int // rows
}

func (l inPieces) piece(rows int) int {
	if rows <= l.most {
		return rows
	}
	return max(l.most/2/pieceTile*pieceTile, 1)
}

func (l inPieces) Forward(x *tensor.Tensor) *tensor.Tensor {
	rows := x.Numel() / x.Size(-1)
	if rows <= l.most {
		return l.Layer.Forward(x)
	}
	return x.Scope().Nest(func() *tensor.Tensor {
		flat, piece := x.Reshape(rows, -1), l.piece(rows)
		var results []*tensor.Tensor
		for first := 0; first < rows; first += piece {
			results = append(results, l.Layer.Forward(flat.Slice(0, first, min(first+piece, rows))))
		}
		return tensor.Cat(0, results...).View(x.Shape()...)
	})
}

// pieceTile divides the rows of a piece, which suits a product.
const pieceTile = 128
