package main

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// scenario is a small program that writes in place.
type scenario struct {
	title, why string
	run        func(s *tensor.Scope, say sayFunc) error
}

// sayFunc reports one thing that happened.
type sayFunc func(format string, args ...any)

// filled returns an 8×8 matrix of one value.
func filled(s *tensor.Scope, value float64) *tensor.Tensor {
	return tensor.Full(s, dtype.Float32, value, 8, 8)
}

// element returns the value of a matrix whose elements are all equal.
func element(t *tensor.Tensor) float64 { return tensor.Item[float64](t.Mean()) }

func gradients(leaves ...*tensor.Tensor) []float64 {
	var values []float64
	for _, leaf := range leaves {
		if leaf.RequiresGrad() {
			values = append(values, element(leaf.Grad()))
		}
	}
	return values
}

func rebind(s *tensor.Scope, say sayFunc) error {
	a, b, c := filled(s, 2).RequireGrad(), filled(s, 3).RequireGrad(), filled(s, 5).RequireGrad()
	first := a.Mul(b)
	x := first.Mul(c)
	if err := x.Sum().Backward(); err != nil {
		return err
	}
	say("gradients %v, same buffer: %v, copies: %d", gradients(a, b, c), x.SharesStorage(first), s.Stats().Copies)
	return nil
}

// factors returns a to f, which are 1 to 6. The first few need gradients.
func factors(s *tensor.Scope, tracked int) []*tensor.Tensor {
	all := make([]*tensor.Tensor, 6)
	for i := range all {
		if all[i] = filled(s, float64(i+1)); i < tracked {
			all[i].RequireGrad()
		}
	}
	return all
}

func chain(tracked int) func(*tensor.Scope, sayFunc) error {
	return func(s *tensor.Scope, say sayFunc) error {
		in := factors(s, tracked)
		x := in[0].Mul(in[1])
		for _, factor := range in[2:] {
			x.MulInPlace(factor)
		}
		if err := x.Sum().Backward(); err != nil {
			return err
		}
		say("gradients %v, version %d, copies: %d", gradients(in...), x.Version(), s.Stats().Copies)
		return nil
	}
}

var product = tensor.Fuse(func(in ...*tensor.Tensor) *tensor.Tensor {
	x := in[0]
	for _, factor := range in[1:] {
		x = x.Mul(factor)
	}
	return x
})

func fusedChain(s *tensor.Scope, say sayFunc) error {
	in := factors(s, 6)
	s.ResetPeak()
	before := s.Stats().InUseBytes
	x := product(in...)
	buffers := (s.Stats().PeakBytes - before) / int64(x.Numel()*x.DType().Size())
	if err := x.Sum().Backward(); err != nil {
		return err
	}
	say("gradients %v, buffers made: %d, copies: %d", gradients(in...), buffers, s.Stats().Copies)
	return nil
}

func overwriteResult(f func(x *tensor.Tensor) *tensor.Tensor) func(*tensor.Scope, sayFunc) error {
	return func(s *tensor.Scope, say sayFunc) error {
		x := filled(s, 3).RequireGrad()
		y := f(x)
		y.AddScalarInPlace(10)
		if err := y.Sum().Backward(); err != nil {
			return err
		}
		say("gradient %.2f, copies: %d", element(x.Grad()), s.Stats().Copies)
		return nil
	}
}

func exp(x *tensor.Tensor) *tensor.Tensor { return x.Exp() }
func pow(x *tensor.Tensor) *tensor.Tensor { return x.PowScalar(2) }

// writer stores the gradient of x² over x.
type writer func(x, grad *tensor.Tensor)

var squareGrad = kernel.New("square_grad", func(k *kernel.Builder) {
	x, g := k.Tensor("x", "rows", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) {
		x.Store(x.Load(r, c).Mul(g.Load(r, c)).MulScalar(2), r, c)
	})
})

func byKernel(x, grad *tensor.Tensor) { tensor.Launch(squareGrad, x, grad) }
func byOp(x, grad *tensor.Tensor)     { x.MulInPlace(grad.MulScalar(2)) }

// target is what a backward chooses to write to.
type target func(c *tensor.Context) *tensor.Tensor

func taken(c *tensor.Context) *tensor.Tensor     { return c.Take(c.Saved(0)) }
func saved(c *tensor.Context) *tensor.Tensor     { return c.Saved(0) }
func untracked(c *tensor.Context) *tensor.Tensor { return c.Saved(0).Untracked() }

// square is x², with a backward that writes the gradient over the saved x.
func square(to target, write writer) tensor.Function {
	return tensor.Function{
		Name: "square",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return []*tensor.Tensor{in[0].Mul(in[0])}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			x := to(c)
			write(x, grad[0])
			return []*tensor.Tensor{x}
		},
	}
}

func threeBackwards(square tensor.Function, throughViews bool) func(*tensor.Scope, sayFunc) error {
	return func(s *tensor.Scope, say sayFunc) error {
		x := filled(s, 3).RequireGrad()
		in := x
		if throughViews {
			in = x.Reshape(64).Reshape(8, 8)
		}
		loss := square.Apply(in).Sum()
		for range 3 {
			if err := loss.Backward(tensor.RetainGraph()); err != nil {
				say("x is %v at version %d, and then:", element(x), x.Version())
				return err
			}
			say("gradient %v, x is %v at version %d, shared: %v", element(x.Grad()), element(x), x.Version(), x.Grad().SharesStorage(x))
		}
		return nil
	}
}

func oneBackward(s *tensor.Scope, say sayFunc) error {
	x := filled(s, 3).RequireGrad()
	loss := s.Nest(func() *tensor.Tensor { return square(taken, byKernel).Apply(x.AddScalar(0)).Sum() })
	if err := loss.Backward(); err != nil {
		return err
	}
	stats := s.Stats()
	say("gradient %v, Take reused %d bytes and copied %d", element(x.Grad()), stats.ReusedBytes, stats.TakeCopiedBytes)
	return nil
}
