package explain_test

import (
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestTimeGoesToTheOpAndPhaseThatSpentIt(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		w := tensortest.Param(t, tensor.Ones(s, dtype.Float32, 8, 16))
		x := tensor.Ones(s, dtype.Float32, 4, 16).RequireGrad()
		report, err := explain.Record(s, func() error {
			loss := s.Nest(func() *tensor.Tensor { return x.RMSNorm(nil, 1e-5).Linear(s.Use(w), nil).Sum() })
			return loss.Backward(tensor.OnGrad(func(p *tensor.Param) {
				s.Update(p, func(v *tensor.Tensor) { v.SubInPlace(p.Grad(s)) })
			}))
		})
		tensortest.Must(t, err)
		for _, want := range []struct {
			op     string
			phase  explain.Phase
			kernel string
		}{
			{"Linear", explain.Forward, "matmul 4×8×16"},
			{"Linear", explain.Backward, "matmul 4×16×8"},
			{"RMSNorm", explain.Recompute, ""},
			{"Update", explain.Update, ""},
		} {
			found := slices.ContainsFunc(report.Ops, func(op explain.OpTime) bool {
				named := func(k explain.KernelTime) bool { return want.kernel == "" || k.Name == want.kernel }
				return op.Op == want.op && op.Phase == want.phase && op.Calls == 1 && slices.ContainsFunc(op.Kernels, named)
			})
			if !found {
				t.Errorf("no time for %v in %v", want, report.Ops)
			}
		}
	})
}
