package explain_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// events lists a report's copies, reuses and misses, with no lines.
func events(r *explain.Report) (all []string) {
	for _, c := range r.Copies {
		all = append(all, fmt.Sprintf("%d copy: %s saved, %s wrote", c.Count, c.Savers[0].Op, c.Writer.Op))
	}
	for _, reuse := range r.Reuses {
		all = append(all, fmt.Sprintf("%d reuse: %s", reuse.Count, reuse.By.Op))
	}
	for _, m := range r.Misses {
		var kinds []string
		for _, o := range m.Obstacles {
			kinds = append(kinds, o.Kind)
		}
		all = append(all, fmt.Sprintf("%d miss: %s, copied %t, %v", m.Count, m.By.Op, m.Copied, kinds))
	}
	return all
}

func expectEvents(t *testing.T, r *explain.Report, want ...string) {
	t.Helper()
	if got := events(r); !slices.Equal(got, want) {
		t.Fatalf("got events %q, want %q", got, want)
	}
}

// onLeaf records work on one leaf.
func onLeaf(t *testing.T, d tensor.Device, work func(s *tensor.Scope, x *tensor.Tensor) error, opts ...tensor.Option) *explain.Report {
	t.Helper()
	return record(t, d, func(_ *testing.T, s *tensor.Scope) func() error {
		x := matrix(s).RequireGrad()
		return func() error { return work(s, x) }
	}, opts...)
}

func TestAChainOfWritesCopiesOnlyWhatItsDerivativeNeeds(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		chain := func(tracked bool) *explain.Report {
			return onLeaf(t, d, func(s *tensor.Scope, a *tensor.Tensor) error {
				x := a.Mul(matrix(s).RequireGrad())
				for range 4 {
					factor := matrix(s)
					if tracked {
						factor.RequireGrad()
					}
					x.MulInPlace(factor)
				}
				return x.Sum().Backward()
			})
		}
		r := chain(true)
		if got := events(r)[0]; len(r.Copies) != 1 || got != "4 copy: MulInPlace saved, MulInPlace wrote" {
			t.Errorf("got %q", events(r))
		}
		if !slices.ContainsFunc(r.Graph.Steps, func(s explain.Step) bool {
			return slices.ContainsFunc(s.Accesses, func(a explain.Access) bool { return a.Wrote && a.Before == 3 && a.After == 4 })
		}) {
			t.Errorf("no step makes version 4: %v", r.Graph)
		}
		if r := chain(false); r.Copies != nil {
			t.Errorf("got %q with factors that need no gradient", events(r))
		}
	})
}

func TestFuseMakesNoTemporary(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		r := onLeaf(t, d, func(s *tensor.Scope, a *tensor.Tensor) error {
			tensor.Fuse(func(x ...*tensor.Tensor) *tensor.Tensor { return x[0].Mul(x[1]).Mul(x[1]).Mul(x[0]) })(a, matrix(s).RequireGrad())
			return nil
		})
		if expectEvents(t, r); r.PeakBytes != 3*unit {
			t.Errorf("the peak is %d, want that of two inputs and a result", r.PeakBytes)
		}
	})
}

func TestAWriteOverASavedResultNamesBothLines(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var saved, wrote explain.Line
		r := onLeaf(t, d, func(_ *tensor.Scope, x *tensor.Tensor) error {
			y := at(&saved, x.Exp())
			at(&wrote, y.AddScalarInPlace(10))
			return y.Sum().Backward()
		})
		expectEvents(t, r, "1 copy: Exp saved, AddScalarInPlace wrote", "1 reuse: Exp")
		if c := r.Copies[0]; c.Savers[0].Line != saved || c.Writer.Line != wrote || c.Bytes != unit || c.Type != "float32[32 32]" {
			t.Errorf("got %+v, want lines %v and %v", c, saved, wrote)
		}
	})
}

func TestAWriteOverWhatNothingSavedCopiesNothing(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		r := onLeaf(t, d, func(_ *tensor.Scope, x *tensor.Tensor) error {
			return x.PowScalar(2).AddScalarInPlace(10).Sum().Backward()
		})
		expectEvents(t, r, "1 miss: PowScalar, copied false, [leaf]")
	})
}

func TestTheCustomSquare(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		thrice := func(f tensor.Function) *explain.Report {
			return onLeaf(t, d, func(_ *tensor.Scope, x *tensor.Tensor) (err error) {
				loss := f.Apply(x).Sum()
				for i := 0; i < 3 && err == nil; i++ {
					err = loss.Backward(tensor.RetainGraph())
				}
				return err
			})
		}
		expectEvents(t, thrice(square), "3 miss: square, copied true, [leaf retained graph]")

		literal := thrice(squareInto("literal", func(c *tensor.Context) *tensor.Tensor { return c.Saved(0).Untracked() }))
		expectEvents(t, literal, "3 copy: literal saved, square_grad wrote")

		expectEvents(t, onLeaf(t, d, func(s *tensor.Scope, x *tensor.Tensor) error {
			return s.Nest(func() *tensor.Tensor { return square.Apply(x.MulScalar(3)).Sum() }).Backward()
		}), "1 reuse: square", "1 reuse: MulScalar")
	})
}

func TestAMissSaysWhoCouldSeeTheBuffer(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var line explain.Line
		for kind, input := range map[string]func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor{
			"saved": func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return at(&line, x.Exp()) },
			"view":  func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor { return at(&line, x.Neg()).Slice(0, 0, 2) },
			"param": func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
				return s.Use(tensortest.Param(t, at(&line, x.Detach().Clone()).Donate()))
			},
		} {
			r := onLeaf(t, d, func(s *tensor.Scope, x *tensor.Tensor) error {
				return s.Nest(func() *tensor.Tensor { return square.Apply(input(s, x)).Sum() }).Backward()
			})
			if len(r.Misses) != 1 || len(r.Misses[0].Obstacles) != 1 {
				t.Fatalf("%s: got %q", kind, events(r))
			}
			if o := r.Misses[0].Obstacles[0]; o.Kind != kind || o.Line != line {
				t.Errorf("got %+v, want %s at %v", o, kind, line)
			}
		}
	})
}

func TestATemporaryThatEndsWithinItsStepKeepsItsVersion(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := matrix(s).MulScalarInPlace(2).MulScalarInPlace(3)
		r, err := explain.Record(s, func() error {
			x.Donate().Sum()
			return nil
		})
		tensortest.Must(t, err)
		if !slices.ContainsFunc(r.Graph.Steps[0].Accesses, func(a explain.Access) bool { return a.Before == 2 && a.After == 2 }) {
			t.Errorf("the step does not read version 2 and leave it so: %+v", r.Graph.Steps)
		}
	})
}
