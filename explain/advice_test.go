package explain_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func adviceOf(t *testing.T, r *explain.Report, kind string) explain.Advice {
	t.Helper()
	i := slices.IndexFunc(r.Advice, func(a explain.Advice) bool { return a.Kind == kind })
	if i < 0 {
		t.Fatalf("no advice of kind %q in %+v", kind, r.Advice)
	}
	return r.Advice[i]
}

// kept checks the promise of some advice against the peaks before and after following it.
func kept(t *testing.T, a explain.Advice, bound explain.Bound, before, after *explain.Report) {
	t.Helper()
	saved := before.PeakBytes - after.PeakBytes
	holds := map[explain.Bound]bool{explain.Exactly: saved == a.Bytes, explain.AtLeast: saved >= a.Bytes, explain.AtMost: 0 < saved && saved <= a.Bytes}
	if a.Bound != bound || !holds[bound] {
		t.Errorf("%q promised %s %d bytes, and saved %d; want %s", a.Title, a.Bound, a.Bytes, saved, bound)
	}
}

func TestReleasingAForgottenHandleSavesWhatWasPromised(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var made, used explain.Line
		run := func(follow bool) *explain.Report {
			return onLeaf(t, d, func(s *tensor.Scope, x *tensor.Tensor) error {
				hidden := at(&made, x.MulScalar(3))
				defer hidden.Release() // too late
				loss := s.Nest(func() *tensor.Tensor { return at(&used, square.Apply(hidden)).Mul(x).Sum() })
				if follow {
					hidden.Release()
				}
				return loss.Backward()
			})
		}
		before, after := run(false), run(true)
		a := before.Advice[0]
		if a.Kind != "release" || a.Line != made || !strings.Contains(a.Text, used.String()) || !strings.Contains(a.Text, "backward of square") {
			t.Errorf("got %+v, want the lines %v and %v", a, made, used)
		}
		kept(t, a, explain.Exactly, before, after)
		expectEvents(t, before, "1 reuse: Mul", "1 reuse: MulScalar", "1 miss: Mul, copied false, [leaf]", "1 miss: square, copied true, [handle]")
		expectEvents(t, after, "1 reuse: Mul", "1 reuse: square", "1 reuse: MulScalar", "1 miss: Mul, copied false, [leaf]")
		if o := before.Misses[1].Obstacles[0]; o.Line != made || !strings.Contains(o.Cure, used.String()) {
			t.Errorf("got %+v, want the lines %v and %v", o, made, used)
		}
	})
}

// A script is a random program that notes the line on which each of its handles is made.
type script struct {
	choices [][2]int // for each op: which it is, and its second operand
	lines   []explain.Line
}

func randomScript(rng *rand.Rand) *script {
	p := &script{}
	for i := range 2 + rng.IntN(10) {
		p.choices, p.lines = append(p.choices, [2]int{rng.IntN(7), rng.IntN(i + 1)}), append(p.lines, explain.Line{})
	}
	return p
}

func (p *script) op(i int, a, b *tensor.Tensor) *tensor.Tensor {
	switch line := &p.lines[i]; p.choices[i][0] {
	case 0:
		return at(line, a.Exp())
	case 1:
		return at(line, a.Mul(b))
	case 2:
		return at(line, a.Add(b))
	case 3:
		return at(line, a.MatMul(b))
	case 4:
		return at(line, a.Sin())
	case 5:
		return at(line, a.RMSNorm(nil, 1e-5))
	default:
		return at(line, square.Apply(a))
	}
}

// run releases each handle that the advice names after its last use.
func (p *script) run(x *tensor.Tensor, advice string) error {
	values := []*tensor.Tensor{x}
	release := func(v int) {
		if v > 0 && strings.Contains(advice, "("+p.lines[v-1].String()+") after") {
			values[v].Release()
		}
	}
	for i, choice := range p.choices {
		values = append(values, p.op(i, values[i], values[choice[1]]))
		for v := range i + 1 {
			later := slices.ContainsFunc(p.choices[i+1:], func(c [2]int) bool { return c[1] == v && c[0] >= 1 && c[0] <= 3 })
			if !later {
				release(v)
			}
		}
	}
	loss := values[len(p.choices)].Sum()
	release(len(p.choices))
	return loss.Backward()
}

func TestAdviceToReleaseIsExactInRandomPrograms(t *testing.T) {
	rng, followed := rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		p := randomScript(rng)
		run := func(advice string) *explain.Report {
			return onLeaf(t, tensor.CPU(), func(_ *tensor.Scope, x *tensor.Tensor) error { return p.run(x, advice) })
		}
		before := run("")
		for _, a := range before.Advice {
			after := run(a.Text)
			if a.Bound == explain.AtMost && strings.Contains(a.Text, "RMSNorm") && before.PeakBytes-after.PeakBytes <= a.Bytes {
				continue // what it releases is recomputed
			}
			if kept(t, a, explain.Exactly, before, after); t.Failed() {
				t.Fatalf("in program %v: %s", p.choices, a.Text)
			}
			followed++
		}
	}
	if followed < 150 {
		t.Errorf("only %d pieces of advice were given", followed)
	}
}

var double = tensor.Function{Name: "double", Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
	return []*tensor.Tensor{c.Take(in[0]).MulScalarInPlace(2)}
}}

// tower returns a loss whose graph saves several results.
func tower(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return s.Nest(func() *tensor.Tensor {
		h := x.Neg()
		for range 4 {
			h = square.Apply(h.Donate().Sin().Donate())
		}
		return h.Donate().Mul(x).Donate().Sum()
	})
}

func TestEachKindOfAdviceKeepsItsPromise(t *testing.T) {
	for _, c := range []struct {
		kind  string
		bound explain.Bound
		work  func(s *tensor.Scope, x *tensor.Tensor, follow bool) error
	}{
		{"donate", explain.Exactly, func(s *tensor.Scope, _ *tensor.Tensor, follow bool) error {
			h := matrix(s)
			if follow {
				h = h.Donate()
			}
			double.Apply(h)
			return nil
		}},
		{"retained graph", explain.Exactly, func(s *tensor.Scope, x *tensor.Tensor, follow bool) error {
			loss := tower(s, x)
			if err := loss.Backward(tensor.RetainGraph()); err != nil {
				return err
			}
			last := []tensor.BackwardOption{tensor.RetainGraph()}
			if follow {
				last = nil
			}
			err := loss.Backward(last...)
			tensor.Zeros(s, dtype.Float32, 6, side, side)
			return err
		}},
		{"no grad", explain.AtLeast, func(s *tensor.Scope, x *tensor.Tensor, follow bool) error {
			if follow {
				s.NoGrad(func() { tower(s, x) })
			} else {
				tower(s, x)
			}
			return nil
		}},
		{"write", explain.AtMost, func(s *tensor.Scope, x *tensor.Tensor, follow bool) error {
			factor := matrix(s)
			loss := s.Nest(func() *tensor.Tensor { return x.Mul(factor).Sum() })
			if follow {
				defer factor.ZeroInPlace()
			} else {
				factor.ZeroInPlace()
			}
			tensor.Zeros(s, dtype.Float32, 2, side, side).Release()
			return loss.Backward()
		}},
	} {
		t.Run(c.kind, func(t *testing.T) {
			tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
				run := func(follow bool) *explain.Report {
					return onLeaf(t, d, func(s *tensor.Scope, x *tensor.Tensor) error { return c.work(s, x, follow) })
				}
				before := run(false)
				kept(t, adviceOf(t, before, c.kind), c.bound, before, run(true))
			})
		})
	}
}

func TestAdviceToAllowReuseKeepsItsPromise(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		work := func(s *tensor.Scope, x *tensor.Tensor) error { return tower(s, x).Backward() }
		before := onLeaf(t, d, work, tensor.Reuse(false))
		kept(t, adviceOf(t, before, "reuse"), explain.Exactly, before, onLeaf(t, d, work))
	})
}

func TestAdviceOnAWholeStepKeepsItsPromise(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		tall := network{rows: 128, width: 16, depth: 6}
		before := record(t, d, tall.program)
		tall.checkpoint = true
		kept(t, adviceOf(t, before, "checkpoint"), explain.AtMost, before, record(t, d, tall.program))

		wide := network{rows: 1, width: 64, depth: 6}
		before = record(t, d, wide.program)
		wide.early = true
		kept(t, adviceOf(t, before, "update in backward"), explain.AtMost, before, record(t, d, wide.program))
	})
}
