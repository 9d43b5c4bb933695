package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

// scaleInPlace multiplies its first input by its second.
var scaleInPlace = tensor.Function{
	Name: "scaleInPlace",
	Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		c.Save(in[0])
		out := c.Modify(in[0]).MulInPlace(in[1])
		c.Save(in[1])
		return []*tensor.Tensor{out}
	},
	Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad[0].Mul(c.Saved(1)), grad[0].Mul(c.Saved(0))}
	},
	HigherOrder: true,
}

func TestTakeReusesOnlyWhatNothingElseCanSee(t *testing.T) {
	take := func(c *tensor.Context, x *tensor.Tensor) { c.Take(x).ZeroInPlace() }
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, c := range []struct {
			name   string
			input  func(x *tensor.Tensor) *tensor.Tensor
			reused int64
		}{
			{"an open handle", func(x *tensor.Tensor) *tensor.Tensor { return x }, 0},
			{"a donation", (*tensor.Tensor).Donate, 32},
			{"a transposed donation", func(x *tensor.Tensor) *tensor.Tensor { return x.Donate().View(2, 2).T() }, 32},
			{"part of a donation", func(x *tensor.Tensor) *tensor.Tensor { return x.Donate().Slice(0, 0, 2) }, 0},
			{"a donation with a view", func(x *tensor.Tensor) *tensor.Tensor { x.Select(0, 0); return x.Donate() }, 0},
			{"a donation that is saved", func(x *tensor.Tensor) *tensor.Tensor { x.Sin(); return x.Donate() }, 0},
			{"a Param", func(x *tensor.Tensor) *tensor.Tensor { return s.Use(tt.Param(t, x)).Donate() }, 0},
		} {
			x := c.input(tt.Leaf(s, 1, 2, 3, 4).Clone())
			before := s.Stats()
			inForward(x, take)
			tt.Equal(t, c.name+": the bytes reused", s.Stats().ReusedBytes-before.ReusedBytes, c.reused)
			tt.Equal(t, c.name+": whether Take copied", s.Stats().TakeCopiedBytes > before.TakeCopiedBytes, c.reused == 0)
		}
	})
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		inForward(tt.Vector(s, 1, 2).Donate(), take)
		tt.Equal(t, "the bytes reused with reuse off", s.Stats().ReusedBytes, 0)
	}, tensor.Reuse(false))
}

func TestModifyMovesTheHistoryOfEveryView(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 2, 3, 5)
		h := x.Clone()
		head, tail := h.Slice(0, 0, 2), h.Slice(0, 1, 3)
		tt.Equal(t, "the result", scaleInPlace.Apply(tail, head), tail)
		tt.Must(t, h.Sum().Backward())
		tt.Near(t, "the values", h, 2, 6, 15)
		tt.Near(t, "the gradient", x.Grad(), 4, 7, 3)
	}, tensor.Strict())
}

func TestModifyOfSeveralInputs(t *testing.T) {
	count := tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			a, b := c.Modify(in[0]), c.Modify(in[1])
			return []*tensor.Tensor{a.AddScalarInPlace(1), b.MulScalarInPlace(2)}
		},
		Backward: func(_ *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{grad[0], grad[1].MulScalar(2)}
		},
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, counters := tt.Leaf(s, 1, 2), tensor.Zeros(s, dtype.Int64, 2)
		h := x.Clone()
		tt.Refused(t, s, tensor.ErrOverlap, func() { count.ApplyAll(h, h.Select(0, 0)) })
		count.ApplyAll(counters.Untracked().Select(0, 1), h)
		tt.Must(t, h.Sum().Backward())
		tt.Near(t, "the gradient", x.Grad(), 2, 2)
		tt.Near(t, "the counters", counters, 0, 1)
	})
}

func TestAForwardThatFailsAfterWritingStopsTheGradient(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		h := tt.Leaf(s, 1, 2).Clone()
		tt.Refused(t, s, tensor.ErrIndex, func() {
			inForward(h, func(c *tensor.Context, x *tensor.Tensor) { c.Modify(x).NegInPlace().Select(0, 2) })
		})
		tt.Refused(t, s, tensor.ErrNoGradient, func() { raise(h.Sum().Backward()) })
	})
}

func TestASavedTensorReturnedAsAGradientOutlastsAnUpdate(t *testing.T) {
	dotWith := tensor.Function{ // its derivative is right only for a seed of 1
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in...)
			return []*tensor.Tensor{in[0].Mul(in[1]).Sum()}
		},
		Backward: func(c *tensor.Context, _ []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{c.Saved(1), c.Saved(0)}
		},
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, p := tt.Leaf(s, 1, 2), tt.Param(t, tt.Vector(s, 3, 4))
		zero := tensor.OnGrad(func(p *tensor.Param) { s.Update(p, func(w *tensor.Tensor) { w.ZeroInPlace() }) })
		tt.Must(t, dotWith.Apply(x.Neg(), s.Use(p)).Backward(zero))
		tt.Near(t, "the gradient", x.Grad(), -3, -4)
	})
}

func TestAGradientOfAnotherFloatTypeIsSummedInTheInputs(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 1, 2, 3, 4).View(2, 2)
		product := x.MatMul(tensor.Full(s, dtype.Float64, 1.001, 2, 2))
		narrow := withBackward(x, func(_ *tensor.Context, g *tensor.Tensor) *tensor.Tensor { return g.To(dtype.BFloat16) })
		tt.Must(t, product.Add(narrow).Sum().Backward())
		tt.Near(t, "the gradient", x.Grad(), 3.002, 3.002, 3.002, 3.002)
	})
}

// derivative returns the gradient of the sum of y, with its history.
func derivative(y, x *tensor.Tensor) *tensor.Tensor {
	grads, err := tensor.Grad(y.Sum(), []*tensor.Tensor{x}, tensor.CreateGraph())
	raise(err)
	return grads[0]
}

func TestHigherOrderGradientsThroughWrites(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 2, 3)
		y := x.Clone()
		y.MulInPlace(y)
		scaleInPlace.Apply(y.Select(0, 1), y.Select(0, 1)) // x₀² and x₁⁴
		for _, want := range [][]float64{{4, 108}, {2, 108}, {0, 72}, {0, 24}} {
			y = derivative(y, x)
			tt.Near(t, "a derivative", y, want...)
		}
		tt.Equal(t, "the leaf's own gradient", x.Grad(), nil)
	}, tensor.Strict())
}

func TestGradOfIntermediateAndUnusedTensors(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p, unused := tt.Param(t, tt.Vector(s, 1, 2)), tt.Leaf(s, 1)
		h := s.Use(p).MulScalar(3)
		grads, err := tensor.Grad(h.Square().Sum(), []*tensor.Tensor{h.Select(0, 1), s.Use(p), unused})
		tt.Must(t, err)
		tt.Near(t, "the gradient of a view", grads[0], 12)
		tt.Near(t, "that of the Param", grads[1], 18, 36)
		tt.Equal(t, "that of the unused leaf", grads[2], nil)
		tt.Equal(t, "the Param's own", p.Grad(s), nil)
		tt.Equal(t, "whether it has a history", grads[1].RequiresGrad(), false)
	})
}

func TestASecondDerivativeOfAFunctionIsRightOrAnError(t *testing.T) {
	exp := func(higherOrder bool, forward func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor) tensor.Function {
		return tensor.Function{
			Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
				return []*tensor.Tensor{forward(c, in[0])}
			},
			Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
				return []*tensor.Tensor{grad[0].Mul(c.Saved(0))}
			},
			HigherOrder: higherOrder,
		}
	}
	savesResult := func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		y := x.Donate().Exp() // over the input, whose version it then has
		c.Save(y)
		return y
	}
	savesTwin := func(c *tensor.Context, x *tensor.Tensor) *tensor.Tensor {
		c.Save(x.Exp())
		return x.Exp()
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 1)
		first := func(f tensor.Function) *tensor.Tensor {
			g := derivative(f.Apply(x.Clone().Donate()), x)
			tt.Near(t, "the first derivative", g, math.E)
			return g
		}
		tt.Near(t, "the second", derivative(first(exp(true, savesResult)), x), math.E)
		for _, f := range []tensor.Function{exp(false, savesResult), exp(true, savesTwin)} {
			g := first(f).Add(x)
			tt.Refused(t, s, tensor.ErrNoGradient, func() { derivative(g, x) })
			tt.Refused(t, s, tensor.ErrNoGradient, func() { raise(g.Backward()) })
		}
	})
}

func TestTheResultOfAnOpOnADonatedTensorMayBeUsedManyTimes(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for name, y := range map[string]*tensor.Tensor{
			"in place":        tt.Vector(s, 2).Donate().AddScalarInPlace(1),
			"to its own type": tt.Vector(s, 3).Donate().To(dtype.Float64),
			"as a leaf":       tt.Vector(s, 3).Donate().RequireGrad(),
		} {
			tt.Near(t, name, y.Neg().Mul(y), -9)
		}
	})
}

func TestAWriteToASavedTensorThroughUntrackedChangesNoWaitingGradient(t *testing.T) {
	type list = []*tensor.Tensor
	// Both give the first input, and save the second.
	forward := func(c *tensor.Context, in list) list {
		c.Save(in[1])
		return list{in[0]}
	}
	returnsSaved := tensor.Function{Forward: forward, Backward: func(c *tensor.Context, _ list) list {
		return list{c.Saved(0), nil}
	}}
	zeroesSaved := tensor.Function{Forward: forward, Backward: func(c *tensor.Context, _ list) list {
		c.Saved(0).Untracked().ZeroInPlace()
		return list{nil, nil}
	}}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, other := tt.Leaf(s, 1), tt.Leaf(s, 1)
		loss := s.Nest(func() *tensor.Tensor {
			early, shared := x.Clone(), tt.Vector(s, 5)
			return zeroesSaved.Apply(other, shared).Add(returnsSaved.Apply(early, shared))
		})
		tt.Must(t, loss.Backward())
		tt.Near(t, "the gradient that was a saved tensor", x.Grad(), 5)

		x.ZeroGrad()
		seed := tt.Vector(s, 7)
		tt.Must(t, x.Clone().Add(zeroesSaved.Apply(other, seed)).Backward(tensor.Seed(seed)))
		tt.Near(t, "the gradient that was the seed", x.Grad(), 7)
	})
}

func TestModifyCopiesOnlyTheInputThatOverlaps(t *testing.T) {
	// It multiplies its first input by the first column of its second.
	scale := tensor.Function{
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			out, factor := c.Modify(in[0]), in[1].Narrow(1, 0, 1)
			c.Save(out, factor.Expand(out.Shape()...))
			return []*tensor.Tensor{out.MulInPlace(factor)}
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			byFactor := grad[0].Mul(c.Saved(0)).SumKeepDim(1)
			return []*tensor.Tensor{grad[0].Mul(c.Saved(1)), tensor.Cat(1, byFactor, tensor.ZerosLike(byFactor))}
		},
		HigherOrder: true,
	}
	const rows, columns = 2, 50
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Normal(s, rand.New(rand.NewPCG(1, 2)), dtype.Float64, rows, columns).RequireGrad()
		got, want := x.Clone(), x.Clone()
		s.ResetPeak()
		before := s.Stats()
		scale.Apply(got.Narrow(1, 8, 2), got.Narrow(1, 7, 2))
		tt.Equal(t, "the bytes staged", s.Stats().StagedBytes-before.StagedBytes, 8*rows*2)
		tt.Equal(t, "whether the storage was left uncopied", s.Stats().PeakBytes-before.InUseBytes < 8*rows*columns, true)
		want.Narrow(1, 8, 2).MulInPlace(want.Narrow(1, 7, 1))
		for order := range 4 {
			tt.Same(t, fmt.Sprint("derivative ", order), got, want, 1e-12)
			got, want = derivative(got.Sin().Sum(), x), derivative(want.Sin().Sum(), x)
		}
	})
}

// optionalAffine is x·w + b, where w and b may be nil.
var optionalAffine = tensor.Function{
	Name: "affine",
	Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
		w, x, b := in[0], in[1], in[2]
		c.Save(w, x)
		y := c.Modify(x)
		if w != nil {
			y.CopyFrom(x.MatMul(w))
		}
		if b != nil {
			y.AddInPlace(b)
		}
		return []*tensor.Tensor{y}
	},
	Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
		dx := grad[0]
		if w := c.Saved(0); w != nil {
			dx = dx.MatMul(w.T())
		}
		c.AddProduct(0, c.Saved(1).T(), grad[0])
		return []*tensor.Tensor{nil, dx, grad[0].Sum(0)}
	},
	HigherOrder: true,
}

func TestAnInputOfAFunctionMayBeNil(t *testing.T) {
	for given := range 3 {
		tt.Must(t, slatetest.CheckFunction(tensor.CPU(), optionalAffine, func(s *tensor.Scope) []*tensor.Tensor {
			in, r := make([]*tensor.Tensor, 3), rand.New(rand.NewPCG(1, 1))
			for _, i := range []int{1, given} {
				in[i] = tt.Normal(s, r, dtype.Float64, [][]int{{2, 2}, {3, 2}, {2}}[i]...).RequireGrad()
			}
			return in
		}))
	}
	tt.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		tt.Refused(t, s, tensor.ErrArgument, func() { optionalAffine.Apply(nil, nil, nil) })
		tt.Refused(t, s, tensor.ErrArgument, func() { optionalAffine.Apply(nil, nil, tt.Vector(s, 1)) })
	})
}

func TestGradientsCanBeTurnedBackOnInsideNoGrad(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		p := tt.Param(t, tt.Vector(s, 3))
		s.NoGrad(func() {
			x := tt.Vector(s, 1).AddScalar(1).RequireGrad()
			s.EnableGrad(func() { tt.Must(t, x.Square().Mul(s.Use(p)).Backward()) })
			tt.Near(t, "the input's gradient", x.Grad(), 12)
			tt.Near(t, "the Param's gradient", p.Grad(s), 4)
			tt.Equal(t, "whether later ops are recorded", x.Square().RequiresGrad(), false)
		})
	})
}
