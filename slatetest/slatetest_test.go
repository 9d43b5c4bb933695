package slatetest_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

type (
	tensors = []*tensor.Tensor
	pass    = func(c *tensor.Context, args tensors) tensors
)

func pairOf(d dtype.DType) slatetest.Inputs {
	return func(s *tensor.Scope) tensors {
		random := tensor.NewGenerator(1)
		return tensors{tensor.Randn(s, random, d, 2, 3).RequireGrad(), tensor.Randn(s, random, d, 2, 3).RequireGrad()}
	}
}

func productForward(c *tensor.Context, in tensors) tensors {
	c.Save(in...)
	return tensors{in[0].Mul(in[1])}
}

func productBackward(c *tensor.Context, grad tensors) tensors {
	a, b := c.Take(c.Saved(0)), c.Take(c.Saved(1))
	return tensors{b.MulInPlace(grad[0]), a.MulInPlace(grad[0])}
}

func plainBackward(c *tensor.Context, grad tensors) tensors {
	return tensors{c.Saved(1).Mul(grad[0]), c.Saved(0).Mul(grad[0])}
}

// product returns a·b, with the given passes in place of the right ones.
func product(forward, backward pass) tensor.Function {
	f := tensor.Function{Name: "product", Forward: productForward, Backward: productBackward}
	if forward != nil {
		f.Forward = forward
	}
	if backward != nil {
		f.Backward = backward
	}
	return f
}

func higherOrder(f tensor.Function) tensor.Function {
	f.HigherOrder = true
	return f
}

func TestRightFunctionsPass(t *testing.T) {
	right := map[string]tensor.Function{
		"taking what it saved": product(nil, nil),
		"of higher order":      higherOrder(product(nil, plainBackward)),
		"taking its gradient": product(nil, func(c *tensor.Context, grad tensors) tensors {
			return tensors{c.Saved(1).Mul(grad[0]), c.Take(grad[0]).MulInPlace(c.Saved(0))}
		}),
		"taking an input": product(func(c *tensor.Context, in tensors) tensors {
			c.Save(in...)
			return tensors{c.Take(in[0]).MulInPlace(in[1])}
		}, nil),
		"in place": product(func(c *tensor.Context, in tensors) tensors {
			c.Save(in...)
			return tensors{c.Modify(in[0]).MulInPlace(in[1])}
		}, nil),
		"skipping what is not needed": product(nil, func(c *tensor.Context, grad tensors) tensors {
			grads := make(tensors, 2)
			for i := range grads {
				if c.NeedsGrad(i) {
					grads[i] = c.Saved(1 - i).Mul(grad[0])
				}
			}
			return grads
		}),
		"with several outputs": {
			Forward: func(_ *tensor.Context, in tensors) tensors {
				return tensors{in[0].Sub(in[1]), in[0].GtScalar(0), in[1].Sum()}
			},
			Backward: func(_ *tensor.Context, grad tensors) tensors { return tensors{grad[0], grad[2].Sub(grad[0])} },
		},
	}
	tensortest.Devices(t, func(t *testing.T, device tensor.Device) {
		for name, f := range right {
			for _, d := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16, dtype.Float16} {
				if err := slatetest.CheckFunction(device, f, pairOf(d)); err != nil {
					t.Errorf("%s, in %s: %v", name, d, err)
				}
			}
		}
	})
}

func TestRunningStateScalarsAndIntegersPass(t *testing.T) {
	counted := tensor.Function{
		Forward: func(c *tensor.Context, in tensors) tensors {
			c.Modify(in[1]).AddScalarInPlace(1)
			return tensors{in[0].Neg()}
		},
		Backward: func(_ *tensor.Context, grad tensors) tensors { return tensors{grad[0].Neg(), nil} },
	}
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		tensortest.Must(t, slatetest.CheckFunction(d, counted, func(s *tensor.Scope) tensors {
			return tensors{tensor.Scalar(s, 2.5).RequireGrad(), tensor.FromSlice(s, []int64{1<<60 + 1, 0})}
		}))
	})
}

// racyProduct has every program store a row that only one should. They all store the same values.
var racyProduct = kernel.New("racy_product", func(k *kernel.Builder) {
	y, a, b := k.Tensor("y", "m", "n"), k.Tensor("a", "m", "n"), k.Tensor("b", "m", "n")
	k.Grid("m")
	k.Loop("m", func(i kernel.Range) {
		k.Tiles("n", func(j kernel.Range) { y.Store(a.Load(i, j).Mul(b.Load(i, j)), i, j) })
	})
})

// fault is a planted mistake, the check that must find it, and part of what that must say.
type fault struct {
	name     string
	f        tensor.Function
	by, says string
}

func writingFaults() []fault {
	overSaved := product(nil, func(c *tensor.Context, grad tensors) tensors {
		db := c.Saved(0).Mul(grad[0])
		return tensors{c.Saved(1).Untracked().MulInPlace(grad[0]), db}
	})
	overInput := product(func(c *tensor.Context, in tensors) tensors {
		c.Save(in[0].Clone(), in[1].Clone())
		return tensors{in[0].Untracked().MulInPlace(in[1])}
	}, nil)
	overOutput := product(func(c *tensor.Context, in tensors) tensors {
		y := productForward(c, in)
		c.Save(y...)
		return y
	}, func(c *tensor.Context, grad tensors) tensors {
		return tensors{c.Saved(2).Untracked().CopyFrom(c.Saved(1).Mul(grad[0])), c.Saved(0).Mul(grad[0])}
	})
	overOwn := product(func(c *tensor.Context, in tensors) tensors {
		c.Save(in[0].Clone(), in[1].Clone())
		return tensors{in[0].Mul(in[1])}
	}, overSaved.Backward)
	asScratch := product(func(c *tensor.Context, in tensors) tensors {
		y := in[0].Untracked().NegInPlace().Mul(in[1]).Neg()
		in[0].Untracked().NegInPlace()
		c.Save(in...)
		return tensors{y}
	}, nil)
	return []fault{
		{"a backward over a saved input", overSaved, "a retained graph", "in backward 2"},
		{"a backward over a saved input", overSaved, "the caller's tensors", "after Backward, input 1"},
		{"a backward over a saved input", overSaved, "an input that another op saved", "overwrote it"},
		{"a backward over a saved copy", overOwn, "a retained graph", "slatetest_test.go"},
		{"a backward over the output", overOutput, "the caller's tensors", "after Backward, output 0"},
		{"a forward over its input", overInput, "the caller's tensors", "after Forward, input 0"},
		{"a forward over its input", overInput, "an input that another op saved", "overwrote it"},
		{"an input used as scratch and put back", asScratch, "one input passed twice", "as inputs 0 and 1, output 0"},
	}
}

func assumingFaults() []fault {
	var remembered []float64
	return []fault{
		{"a slightly wrong formula", product(nil, func(c *tensor.Context, grad tensors) tensors {
			return plainBackward(c, tensors{grad[0].MulScalar(1.0001)})
		}), "finite differences", "the gradient of input 0"},
		{"an ignored incoming gradient", product(nil, func(c *tensor.Context, _ tensors) tensors {
			return tensors{c.Saved(1), c.Saved(0)}
		}), "finite differences", "finite differences give"},
		{"a missing gradient", product(nil, func(c *tensor.Context, grad tensors) tensors {
			return tensors{c.Saved(1).Mul(grad[0]), nil}
		}), "finite differences", "input 1 is 0"},
		{"a sum into Empty", product(nil, func(c *tensor.Context, grad tensors) tensors {
			return tensors{tensor.EmptyLike(grad[0]).AddInPlace(c.Saved(1).Mul(grad[0])), c.Saved(0).Mul(grad[0])}
		}), "finite differences", "Zeros, not Empty"},
		{"a view of an input", product(func(c *tensor.Context, in tensors) tensors {
			return productForward(c, tensors{in[0].View(-1).View(2, 3), in[1]})
		}, nil), "strided inputs", "transposed"},
		{"a view of what was taken", product(nil, func(c *tensor.Context, grad tensors) tensors {
			return tensors{c.Saved(1).Mul(grad[0]), c.Take(c.Saved(0)).View(-1).View(2, 3).Mul(grad[0])}
		}), "strided inputs", "transposed"},
		{"a view of the gradient", product(nil, func(c *tensor.Context, grad tensors) tensors {
			return productBackward(c, tensors{grad[0].View(-1).View(2, 3)})
		}), "a shared incoming gradient", "transposed"},
		{"a shortcut after a sum", product(nil, func(c *tensor.Context, grad tensors) tensors {
			if grad[0].Strides()[0] == 0 {
				return tensors{c.Saved(1), c.Saved(0)}
			}
			return productBackward(c, grad)
		}), "a broadcast incoming gradient", "the gradient of input 0"},
		{"an output only for training", product(func(c *tensor.Context, in tensors) tensors {
			if !c.NeedsGrad(0) && !c.NeedsGrad(1) {
				return tensors{tensor.ZerosLike(in[0])}
			}
			return productForward(c, in)
		}, nil), "fewer gradients wanted", "with none wanted, output 0"},
		{"the wrong NeedsGrad", product(nil, func(c *tensor.Context, grad tensors) tensors {
			if !c.NeedsGrad(0) {
				return tensors{nil, nil}
			}
			return productBackward(c, grad)
		}), "fewer gradients wanted", "only that of input 1"},
		{"a path only for reuse", product(nil, func(c *tensor.Context, grad tensors) tensors {
			reusedBefore := c.Scope().Stats().ReusedBytes
			grads := productBackward(c, grad)
			if c.Scope().Stats().ReusedBytes > reusedBefore {
				grads[0].NegInPlace()
			}
			return grads
		}), "reuse on", "the gradient of input 0"},
		{"a term that is left out if a gradient is waiting", product(nil, func(c *tensor.Context, grad tensors) tensors {
			if c.GradWaiting(0) {
				return tensors{nil, c.Saved(0).Mul(grad[0])}
			}
			return productBackward(c, grad)
		}), "a gradient already waiting", "the gradient of input 0"},
		{"a path only for one buffer", product(nil, func(c *tensor.Context, grad tensors) tensors {
			own := c.TakeAll(c.Saved(0), c.Saved(1))
			if !own[0].SharesStorage(own[1]) {
				own[0], own[1] = own[1], own[0]
			}
			return tensors{own[0].MulInPlace(grad[0]), own[1].MulInPlace(grad[0])}
		}), "inputs that share a buffer", "as inputs 0 and 1, the gradient of input 0"},
		{"state in a Go variable", product(func(c *tensor.Context, in tensors) tensors {
			remembered = tensor.ToSlice[float64](in[1])
			return productForward(c, in)
		}, func(c *tensor.Context, grad tensors) tensors {
			return tensors{tensor.FromSlice(c.Scope(), remembered, 2, 3).Mul(grad[0]), c.Saved(0).Mul(grad[0])}
		}), "a second call", "the gradient of input 0"},
		{"a race", product(func(c *tensor.Context, in tensors) tensors {
			c.Save(in...)
			y := tensor.EmptyLike(in[0])
			tensor.Launch(racyProduct, y, in[0], in[1])
			return tensors{y}
		}, nil), "the reference interpreter", `kernel "racy_product" (slatetest_test.go`},
		{"a detached second derivative", higherOrder(product(nil, func(c *tensor.Context, grad tensors) tensors {
			return tensors{c.Saved(1).Detach().Mul(grad[0]), c.Saved(0).Mul(grad[0])}
		})), "second derivatives", "finite differences give"},
	}
}

func TestPlantedFaultsAreFoundByTheCheckMeantForThem(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		for _, planted := range append(writingFaults(), assumingFaults()...) {
			err := slatetest.CheckFunction(d, planted.f, pairOf(dtype.Float64))
			if err == nil {
				t.Errorf("%s went unnoticed", planted.name)
				continue
			}
			_, paragraph, _ := strings.Cut(err.Error(), "product fails with "+planted.by)
			paragraph, _, _ = strings.Cut(paragraph, "product fails with")
			if !strings.Contains(paragraph, planted.says) || !strings.Contains(paragraph, "to mend it: ") {
				t.Errorf("%s: want %q from the check with %s, got\n%v", planted.name, planted.says, planted.by, err)
			}
		}
	})
}

func TestAWriteThatTheLibraryRefusesIsReportedWithItsKind(t *testing.T) {
	for name, target := range map[string]func(*tensor.Context, *tensor.Tensor) *tensor.Tensor{
		"a saved tensor":        func(c *tensor.Context, _ *tensor.Tensor) *tensor.Tensor { return c.Saved(0) },
		"the incoming gradient": func(_ *tensor.Context, grad *tensor.Tensor) *tensor.Tensor { return grad.Untracked() },
	} {
		f := product(nil, func(c *tensor.Context, grad tensors) tensors { return tensors{target(c, grad[0]).NegInPlace(), nil} })
		if err := slatetest.CheckFunction(tensor.CPU(), f, pairOf(dtype.Float64)); !errors.Is(err, tensor.ErrReadOnly) {
			t.Errorf("a write to %s gave %v", name, err)
		}
	}
}

func TestCheckGradientFindsAnErrorAboveTheToleranceOfEachType(t *testing.T) {
	for d, excess := range map[dtype.DType]float64{dtype.Float64: 1e-5, dtype.Float32: 5e-3, dtype.Float16: 2e-2, dtype.BFloat16: 1e-1} {
		off := product(nil, func(c *tensor.Context, grad tensors) tensors {
			return plainBackward(c, tensors{grad[0].MulScalar(1 + excess)})
		})
		if slatetest.CheckGradient(tensor.CPU(), off.Apply, pairOf(d)) == nil {
			t.Errorf("an error of %g in %s went unnoticed", excess, d)
		}
		tensortest.Must(t, slatetest.CheckGradient(tensor.CPU(), off.Apply, pairOf(d), slatetest.Tolerance(2*excess)))
	}
}

func TestCheckGradientPassesKinksMasksAndLargeInputs(t *testing.T) {
	model := func(in ...*tensor.Tensor) *tensor.Tensor {
		return in[0].ReLUInPlace().MatMul(in[1]).Tanh().Add(in[2]).Softmax(1).MulScalar(1e3)
	}
	for _, d := range []dtype.DType{dtype.Float64, dtype.Float32} {
		tensortest.Must(t, slatetest.CheckGradient(tensor.CPU(), model, func(s *tensor.Scope) tensors {
			random := tensor.NewGenerator(2)
			x, w := tensor.Randn(s, random, d, 40, 9), tensor.Randn(s, random, d, 9, 3)
			x.Select(1, 0).FillInPlace(1e-3)
			return tensors{x.RequireGrad(), w.RequireGrad(), tensor.FromSlice(s, []float64{0, math.Inf(-1), 1}).To(d).RequireGrad()}
		}))
	}
}

func TestACheckThatCouldNotFailIsRefused(t *testing.T) {
	f, cpu := product(nil, nil), tensor.CPU()
	untracked := func(s *tensor.Scope) tensors {
		return tensors{tensor.Ones(s, dtype.Float64, 2), tensor.Ones(s, dtype.Float64, 2)}
	}
	for want, err := range map[string]error{
		"call RequireGrad": slatetest.CheckFunction(cpu, f, untracked),
		"must not be nil":  slatetest.CheckFunction(cpu, f, nil),
		"function is nil":  slatetest.CheckGradient(cpu, nil, pairOf(dtype.Float64)),
		"needs a Forward":  slatetest.CheckFunction(cpu, tensor.Function{}, pairOf(dtype.Float64)),
		"tolerance":        slatetest.CheckFunction(cpu, f, pairOf(dtype.Float64), slatetest.Tolerance(math.NaN())),
		"no device":        slatetest.CheckFunction(tensor.Device{}, f, pairOf(dtype.Float64)),
		"nothing to check": slatetest.CheckFunction(cpu, f, func(*tensor.Scope) tensors { return tensors{nil} }),
		"is 0 at":          slatetest.CheckGradient(cpu, func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].Detach() }, pairOf(dtype.Float64)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
