package proof

import (
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// Each test here is a fault with in-place writes that users of other frameworks have reported.

func TestRunningStateIsWrittenThroughTheGate(t *testing.T) {
	// It divides by the deviation and, when training, first sets the variance from the batch.
	norm := func(training bool) tensor.Function {
		return tensor.Function{
			Forward: func(c *tensor.Context, in tensors) tensors {
				if training {
					c.Modify(in[1]).CopyFrom(in[0].Sub(in[0].Mean()).Square().Sum())
				}
				c.Save(in[1])
				return tensors{in[0].Mul(in[1].AddScalar(1e-5).Rsqrt())}
			},
			Backward: func(c *tensor.Context, grad tensors) tensors {
				return tensors{grad[0].Mul(c.Saved(0).AddScalar(1e-5).Rsqrt()), nil}
			},
		}
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, variance := tt.Leaf(s, 1, 3), tt.Vector(s, 1)
		y := norm(false).Apply(x, variance)
		norm(true).Apply(tt.Vector(s, 0, 4), variance)
		tt.Must(t, y.Sum().Backward())
		tt.Near(t, "the variance", variance, 8)
		tt.Near(t, "the gradient", x.Grad(), 0.999995, 0.999995)
	})
}

func TestABackwardDoesNotOverwriteASharedGradient(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, g := tt.Leaf(s, 1, 2), tt.Vector(s, 1, 10)
		h := x.MulScalar(1)
		tt.Must(t, h.Add(takenTriple.Apply(h)).Backward(tensor.Seed(g)))
		tt.Near(t, "the gradient", x.Grad(), 4, 40)
		tt.Near(t, "the seed", g, 1, 10)
	})
}

func TestWritingOneCellLeavesTheOthersSaved(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, b := tt.Leaf(s, 2, 3), tt.Vector(s, 0, 0, 0).Unbind(0)
		b[0].CopyFrom(x.Select(0, 0))
		b[1].CopyFrom(x.Select(0, 1))
		tt.Must(t, b[2].CopyFrom(b[0].Mul(b[1])).Backward())
		tt.Near(t, "the gradient", x.Grad(), 3, 2)
		tt.Equal(t, "the count of copies", s.Stats().Copies, 0)
	}, tensor.Strict())
}

func TestARecurrenceFillsColumnsInPlace(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		w, h := tt.Leaf(s, 0.5), tensor.Zeros(s, dtype.Float64, 2, 4)
		h.Select(1, 0).CopyFrom(tt.Vector(s, 1, 2))
		for step := 1; step < 4; step++ {
			h.Select(1, step).CopyFrom(w.Mul(h.Select(1, step-1)).AddScalar(1))
		}
		tt.Must(t, h.Sum().Backward())
		tt.Near(t, "the states", h, 1, 1.5, 1.75, 1.875, 2, 2, 2, 2)
		tt.Near(t, "the gradient", w.Grad(), 14.25)
	}, tensor.Strict())
}

func TestAStepBetweenBackwardsLeavesTheSavedWeight(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		stepOf := func(o *optim.Optimizer) {
			defer o.Release()
			tt.Must(t, o.Step(s))
		}
		for name, step := range map[string]func(d *tensor.Param){
			"plain": func(d *tensor.Param) { s.Update(d, func(w *T) { w.SubInPlace(d.Grad(s).MulScalar(0.5)) }) },
			"SGD":   func(d *tensor.Param) { stepOf(optim.SGD([]*tensor.Param{d}, 0.5)) },
			"AdamW": func(d *tensor.Param) { stepOf(optim.AdamW([]*tensor.Param{d}, 0.5)) },
		} {
			g, d := tt.Param(t, tt.Vector(s, 2)), tt.Param(t, tt.Vector(s, 3))
			score := s.Use(d).Mul(s.Use(g).MulScalar(1)).Sum()
			tt.Must(t, score.Backward(tensor.Only(s.Use(d)), tensor.RetainGraph()))
			step(d)
			tt.Must(t, score.Neg().Backward(tensor.Only(s.Use(g))))
			tt.Equal(t, name+": whether the weight fell", tensor.Item[float64](d.Value(s)) < 2.6, true)
			tt.Near(t, name+": the gradient", g.Grad(s), -3)
		}
	})
}

func TestAWriteAfterAnActivationLeavesItsSavedResult(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		mask := tt.Vector(s, 2, 0, 2, 0)
		gradient := func(f func(x *T) *T) *T {
			x := tt.Leaf(s, -1, 0.5, 1, 2)
			tt.Must(t, f(x).Sum().Backward())
			return x.Grad()
		}
		tt.Near(t, "masked ReLU", gradient(func(x *T) *T { return x.ReLU().MulInPlace(mask) }), 0, 0, 2, 0)
		tt.Near(t, "masked sigmoid", gradient(func(x *T) *T { return x.Sigmoid().MulInPlace(mask) }), 0.3932239, 0, 0.3932239, 0)
		tt.Near(t, "ReLU of sigmoid", gradient(func(x *T) *T { return x.Sigmoid().ReLUInPlace() }), 0.1966119, 0.2350037, 0.1966119, 0.1049936)
	})
}

func TestAResidualMayBeAddedEitherWay(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for copies, add := range []func(h, b *T) *T{func(h, b *T) *T { return b.AddInPlace(h) }, (*T).AddInPlace} {
			x, w := tt.Leaf(s, 1, 2), tt.Leaf(s, 3, 4)
			h := x.MulScalar(1)
			tt.Must(t, add(h, w.Mul(h)).Sum().Backward())
			tt.Near(t, "the gradient of x", x.Grad(), 4, 5)
			tt.Near(t, "the gradient of w", w.Grad(), 1, 2)
			tt.Equal(t, "the count of copies", s.Stats().Copies, int64(copies))
		}
	})
}

func TestPiecesOfASplitMayBeWritten(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for name, split := range map[string]func(h *T) tensors{
			"Chunk":  func(h *T) tensors { return h.Chunk(0, 2) },
			"Split":  func(h *T) tensors { return h.Split(0, 2, 2) },
			"Unbind": func(h *T) tensors { return h.View(2, 2).Unbind(0) },
			"Slice":  func(h *T) tensors { return tensors{h.Slice(0, 0, 2), h.Slice(0, 2, 4)} },
		} {
			x := tt.Leaf(s, 1, 2, 3, 4)
			h := x.MulScalar(1)
			pieces := split(h)
			pieces[0].MulScalarInPlace(2)
			pieces[1].MulScalarInPlace(3)
			tt.Must(t, h.Mul(h).Sum().Backward())
			tt.Near(t, name, x.Grad(), 8, 16, 54, 72)
		}
	})
}

func TestSourcesAreReadBeforeTheWriteInEveryLayout(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		dense := tt.Vector(s, 1, 2, 3, 4).View(2, 2)
		tt.Near(t, "a dense matrix", dense.AddInPlace(dense.T()), 2, 5, 5, 8)
		sparse := tt.Vector(s, 1, 2, 0, 3, 4, 0).View(2, 3).Slice(1, 0, 2)
		tt.Near(t, "one with gaps", sparse.AddInPlace(sparse.T()), 2, 5, 5, 8)
		x := tt.Vector(s, 1, 2, 3, 4, 6, 8).View(2, 3)
		tt.Near(t, "a broadcast column", x.SubInPlace(x.Slice(1, 0, 1)), 0, 1, 2, 0, 2, 4)
	})
}

func TestABroadcastIsWrittenOnlyWhereItDoesNotOverlapItself(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		e := tt.Vector(s, 1, 2).View(2, 1).Expand(2, 3)
		mask := tensor.FromSlice(s, []bool{false, true, false, false, false, false}, 2, 3)
		tt.Refused(t, s, tensor.ErrOverlap, func() { e.MaskedFillInPlace(mask, 9) })
		tt.Refused(t, s, tensor.ErrOverlap, func() { e.AddScalarInPlace(1) })
		tt.Near(t, "out of place", e.MaskedFill(mask, 9), 1, 9, 1, 2, 2, 2)
		e.Select(0, 0).Select(0, 1).FillInPlace(9)
		tt.Near(t, "after a write to one cell", e, 9, 9, 9, 2, 2, 2)
	})
}

func TestACheckpointRepeatsNoWriteAndSeesNoLaterOne(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, c := tt.Leaf(s, 1, 2), tt.Vector(s, 3)
		tt.Must(t, s.Checkpoint(func() *T { return x.Mul(c.AddScalarInPlace(1).Clone()).Sum() }).Backward())
		tt.Near(t, "the gradient", x.Grad(), 4, 4)
		tt.Near(t, "the counter", c, 4)

		x, c = tt.Leaf(s, 1, 2), tt.Vector(s, 3)
		y := s.Checkpoint(func() *T { return x.Mul(c).Sum() })
		c.AddScalarInPlace(1)
		tt.Must(t, y.Backward())
		tt.Near(t, "the gradient", x.Grad(), 3, 3)
		tt.Near(t, "the counter", c, 4)
	})
}

func TestACheckpointDrawsItsDropoutMaskOnce(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float64, 60).RequireGrad()
		r, plain := tensor.NewGenerator(0), tensor.NewGenerator(0)
		y := s.Checkpoint(func() *T { return x.Dropout(0.5, r).Square().MulScalar(0.25) })
		tt.Must(t, y.Sum().Backward())
		tt.Same(t, "the gradient", x.Grad(), x.Dropout(0.5, plain), 0)
		tt.Equal(t, "the generator", r.State(), plain.State())
		tt.Equal(t, "whether anything was recomputed", s.Stats().RecomputedBytes > 0, true)
	})
}

// Slate has no hooks on saved tensors. What a user can put between an op and its saved tensor is an alias.
func TestSavingAnAliasDoesNotHideALaterWrite(t *testing.T) {
	square := takenSquare
	square.Forward = func(c *tensor.Context, in tensors) tensors {
		c.Save(in[0].Untracked().View(-1).Detach())
		return tensors{in[0].Square()}
	}
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Leaf(s, 1, 2)
		h := x.MulScalar(1)
		y := square.Apply(h).Sum()
		h.AddScalarInPlace(10)
		tt.Must(t, y.Backward())
		tt.Near(t, "the gradient", x.Grad(), 2, 4)
	})
}

// Only one page of the buffer is touched, so it takes little real memory.
func TestAKernelReachesPastTwoToThe31(t *testing.T) {
	poke := kernel.New("poke", func(k *kernel.Builder) {
		x := k.Tensor("x", "all")
		x.Store(k.Int(7), k.IntScalar("row").Mul(k.Int(131072)).Add(k.Int(5)))
	})
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Empty(s, dtype.Uint8, 16385, 131072)
		cell := x.Select(0, 16384).Select(0, 5).ZeroInPlace()
		tensor.Launch(poke.WithInt("row", 16384), x.View(-1))
		tt.Near(t, "the element", cell, 7)
	})
}
