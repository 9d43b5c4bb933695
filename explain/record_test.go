package explain_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

func TestMemoryIsSplitByWhatItIsFor(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		n := network{rows: 64, width: side, depth: 3}
		r := record(t, d, n.program, tensor.ComputeDType(dtype.BFloat16))
		most := map[explain.Kind]int64{}
		for _, s := range r.Timeline {
			for kind, bytes := range s.Bytes {
				if most[kind] = max(most[kind], bytes); bytes < 0 {
					t.Fatalf("got sample %v", s)
				}
			}
		}
		first, last := r.Timeline[0].Bytes, r.Timeline[len(r.Timeline)-1].Bytes
		if first[explain.Weights] != 3*unit || first[explain.OptimizerState] != 3*unit || most[explain.Weights] != 3*unit*3/2 {
			t.Errorf("got %v at the start and at most %v; want 3 weights with their states, and their copies later", first, most)
		}
		if most[explain.Gradients] < 3*unit || most[explain.SavedActivations] == 0 || last[explain.Gradients]+last[explain.SavedActivations] != 0 {
			t.Errorf("got at most %v, and %v at the end", most, last)
		}
	})
}

func TestWhatWasThereBeforeIsNamed(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		var weight, saved explain.Line
		r := record(t, d, func(t *testing.T, s *tensor.Scope) func() error {
			tensortest.Param(t, at(&weight, tensor.Zeros(s, dtype.Float32, 5, side, side)).Donate())
			x := matrix(s).RequireGrad()
			loss := s.Nest(func() *tensor.Tensor { return at(&saved, x.Exp()).Sum() })
			return func() error { return loss.Backward() }
		})
		if b := r.Alive[0].Buffers[0]; r.Alive[0].Line != weight || b.Kind != explain.Weights || b.Bytes != 5*unit {
			t.Errorf("got %+v first, want the Param from %v that nothing used", r.Alive[0], weight)
		}
		i := slices.IndexFunc(r.Alive, func(o explain.Origin) bool { return o.Line == saved })
		if i < 0 || r.Alive[i].Buffers[0].Kind != explain.SavedActivations || r.Alive[i].Buffers[0].SavedBy[0] != (explain.Call{Op: "Exp", Line: saved}) {
			t.Errorf("got %+v, want what Exp saved at %v", r.Alive, saved)
		}
	})
}

func TestRecordingLeavesTheScopesPeakAlone(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		tensor.Zeros(s, dtype.Float32, 9, side, side).Release()
		r, err := explain.Record(s, func() error {
			matrix(s).Exp().Release()
			return nil
		})
		if tensortest.Must(t, err); r.PeakBytes != 2*unit || s.Stats().PeakBytes != 9*unit {
			t.Errorf("the report's peak is %d and the scope's %d", r.PeakBytes, s.Stats().PeakBytes)
		}
	})
}

func TestThePeakStaysExactPastTheLimit(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		step := network{rows: 4, width: 8, depth: 2, early: true}.program(t, s)
		for limit := 1; limit < 600; limit += 13 {
			s.ResetPeak()
			r, err := explain.RecordUpTo(limit, s, func() error {
				err := errors.Join(step(), step(), step())
				tensor.Zeros(s, dtype.Float32, 9, side, side)
				return err
			})
			tensortest.Must(t, err)
			if !r.Truncated || r.PeakBytes != s.Stats().PeakBytes || len(r.Timeline) > limit+20 || r.Advice != nil {
				t.Fatalf("limit %d: got peak %d for %d, and %d samples", limit, r.PeakBytes, s.Stats().PeakBytes, len(r.Timeline))
			}
		}
	})
}

func TestALongTimelineIsThinnedAroundItsPeak(t *testing.T) {
	r := onLeaf(t, tensor.CPU(), func(s *tensor.Scope, _ *tensor.Tensor) error {
		for i := range 5000 {
			tensor.Empty(s, dtype.Float32, 1+i*37%1001).Release()
		}
		return nil
	})
	if len(r.Timeline) > 2002 || r.Graph != nil {
		t.Errorf("got %d samples, and graph %v", len(r.Timeline), r.Graph)
	}
}

func TestRunningOutOfMemoryStillGivesAReport(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		r, err := explain.Record(s, func() error {
			for x := matrix(s); ; {
				x = x.Neg()
			}
		})
		if _, ok := errors.AsType[*tensor.MemoryError](err); !ok || r.Failure != err.Error() || r.PeakBytes != 8*unit {
			t.Fatalf("got error %v and report %+v", err, r)
		}
		adviceOf(t, r, "release")
	}, tensor.MemoryLimit(8*unit))
}

func TestRecordingIsRefusedWhereItCannotStart(t *testing.T) {
	refused := func(s *tensor.Scope, kind error) {
		t.Helper()
		if r, err := explain.Record(s, func() error { return nil }); r != nil || !errors.Is(err, kind) {
			t.Errorf("got %v and %v, want an error of kind %q", r, err, kind)
		}
	}
	refused(nil, tensor.ErrReleased)
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		_, err := explain.Record(s, func() error {
			refused(s, tensor.ErrArgument)
			return nil
		})
		tensortest.Must(t, err)
		w := tensortest.Param(t, matrix(s))
		tensortest.Must(t, s.Use(w).Sum().Backward(tensor.OnGrad(func(*tensor.Param) { refused(s, tensor.ErrArgument) })))
	})
}

func TestAPanicEndsTheRecording(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		func() {
			defer func() { _ = recover() }()
			_, _ = explain.Record(s, func() error { panic("the program's own") })
		}()
		_, err := explain.Record(s, func() error { return nil })
		tensortest.Must(t, err)
	})
}

func TestParamsOfOtherScopesAndGoroutines(t *testing.T) {
	var foreign *tensor.Param
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) { foreign = tensortest.Param(t, matrix(s)) })
	r := record(t, tensor.CPU(), func(_ *testing.T, s *tensor.Scope) func() error {
		own := tensor.NewParam(matrix(s).Donate())
		return func() error {
			var wg sync.WaitGroup
			defer wg.Wait()
			err := s.Use(foreign).Exp().Sum().Backward()
			wg.Go(own.Release)
			s.Use(foreign).T()
			foreign.ZeroGrad()
			return err
		}
	})
	if last := r.Timeline[len(r.Timeline)-1]; r.OtherScopesBytes != unit || last.Total() != 0 {
		t.Errorf("got %d bytes of other scopes, and %v at the end", r.OtherScopesBytes, last)
	}
}

func TestTensorDoesNotCompileInTheReport(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "./tensor")
	list.Dir = testenv.Root(t)
	out, err := list.Output()
	tensortest.Must(t, err)
	for _, name := range strings.Fields(string(out)) {
		if strings.HasSuffix(name, "/template") || strings.HasSuffix(name, "/explain") {
			t.Errorf("tensor imports %s", name)
		}
	}
}

func TestAGradInsideAFunctionIsPartOfItsStep(t *testing.T) {
	derivative := func(x *tensor.Tensor) (grads []*tensor.Tensor) {
		x.Scope().EnableGrad(func() {
			leaf := []*tensor.Tensor{x.Detach().RequireGrad()}
			var err error
			grads, err = tensor.Grad(leaf[0].Exp().Sum(), leaf)
			tensortest.Must(t, err)
		})
		return grads
	}
	exp := tensor.Function{
		Name: "exp_by_grad",
		Forward: func(c *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor {
			c.Save(in[0])
			return derivative(in[0])
		},
		Backward: func(c *tensor.Context, grad []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{derivative(c.Saved(0))[0].Mul(grad[0])}
		},
	}
	r := onLeaf(t, tensor.CPU(), func(_ *tensor.Scope, x *tensor.Tensor) error { return exp.Apply(x.Sin()).Sum().Backward() })
	data, err := json.Marshal(r)
	tensortest.Must(t, err)
	if text := string(data); !strings.Contains(text, "exp_by_grad") || !strings.Contains(text, "Sin") || strings.Contains(text, `"Exp"`) {
		t.Errorf("want the Function and the op before it, and none of the ops inside it, in %s", text)
	}
}
