package bridge

// Squares has each update of an optimizer add the sum of the squares of its gradient to total, a scalar of float32 or
// float64, until stop is called. That gives the norm of the whole gradient though the optimizer's hook frees each part.
type Squares[Optimizer, Tensor any] func(o *Optimizer, total *Tensor) (stop func())

var squares any

// OfferSquares is called by package optim as it is initialised.
func OfferSquares[O, T any](f Squares[O, T]) { squares = f }

// AddSquaresTo calls what package optim has offered.
func AddSquaresTo[O, T any](o *O, total *T) (stop func()) { return squares.(Squares[O, T])(o, total) }
