package proof_test

import (
	"errors"
	"io"
	"testing"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/npy"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

func TestNilCallbacksAreTypedErrors(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		cpu, x, ids := tensor.CPU(), tensor.Ones(s, dtype.Float64, 1, 1), tensor.Zeros(s, dtype.Int64, 1)
		p, heads := tensortest.Param(t, x), x.View(1, 1, 1, 1)
		params, clone := []*tensor.Param{p}, func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].Clone() }
		inputs := func(s *tensor.Scope) []*tensor.Tensor {
			return []*tensor.Tensor{tensor.Ones(s, dtype.Float64, 1).RequireGrad()}
		}
		forward := func(_ *tensor.Context, in []*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{in[0].Clone()} }
		parallel := func(opt tensor.BackwardOption) error {
			return dist.Run(func(g *dist.Group) error {
				d, err := dist.NewDataParallel(s, g, params, dist.Sum)
				tensortest.Must(t, err)
				return d.Backward(s.Use(p), opt)
			})
		}
		// These return their error, and must not panic with it.
		returning := map[string]func() error{
			"Run":                    func() error { return tensor.Run(cpu, nil) },
			"Run's option":           func() error { return tensor.Run(cpu, func(*tensor.Scope) error { return nil }, nil) },
			"Do":                     func() error { return s.Do(nil) },
			"Backward's option":      func() error { return s.Use(p).Backward(nil) },
			"OnGrad":                 func() error { return s.Use(p).Backward(tensor.OnGrad(nil)) },
			"Grad's option":          func() error { w := s.Use(p); _, err := tensor.Grad(w, []*tensor.Tensor{w}, nil); return err },
			"WriteTo":                func() error { _, err := x.WriteTo(nil); return err },
			"ReadFull":               func() error { return x.ReadFull(nil) },
			"Record":                 func() error { _, err := explain.Record(s, nil); return err },
			"dist.Run":               func() error { return dist.Run(nil) },
			"dist.Run's option":      func() error { return dist.Run(func(*dist.Group) error { return nil }, nil) },
			"DataParallel's option":  func() error { return parallel(nil) },
			"DataParallel's hook":    func() error { return parallel(tensor.OnGrad(nil)) },
			"npy.Read":               func() error { _, err := npy.Read(s, nil, 100); return err },
			"npy.Write":              func() error { return npy.Write(nil, x) },
			"npy.Write's option":     func() error { return npy.Write(io.Discard, x, nil) },
			"safetensors.Write":      func() error { return safetensors.Write(nil, nil, nil) },
			"Load's option":          func() error { return safetensors.Load(s, "", p, nil) },
			"CheckGradient":          func() error { return slatetest.CheckGradient(cpu, nil, inputs) },
			"CheckGradient's inputs": func() error { return slatetest.CheckGradient(cpu, clone, nil) },
			"CheckGradient's option": func() error { return slatetest.CheckGradient(cpu, clone, inputs, nil) },
			"CheckFunction":          func() error { return slatetest.CheckFunction(cpu, tensor.Function{}, inputs) },
		}
		for name, call := range returning {
			if err := call(); !errors.Is(err, tensor.ErrArgument) {
				t.Errorf("%s: got %v", name, err)
			}
		}
		refused := func(kind error, calls map[string]func()) {
			for name, call := range calls {
				if err := s.Do(func() error { call(); return nil }); !errors.Is(err, kind) {
					t.Errorf("%s: got %v", name, err)
				}
			}
		}
		refused(tensor.ErrArgument, map[string]func(){
			"Nest":                  func() { s.Nest(nil) },
			"NestAll":               func() { s.NestAll(nil) },
			"NoGrad":                func() { s.NoGrad(nil) },
			"EnableGrad":            func() { s.EnableGrad(nil) },
			"Eval":                  func() { s.Eval(nil) },
			"Checkpoint":            func() { s.Checkpoint(nil) },
			"CheckpointAll":         func() { s.CheckpointAll(nil) },
			"Update":                func() { s.Update(p, nil) },
			"UpdateAll":             func() { s.UpdateAll(params, nil) },
			"UpdateGrad":            func() { s.UpdateGrad(p, nil) },
			"Restore":               func() { s.Restore(p, nil) },
			"Borrow":                func() { tensor.Borrow[float64](x, nil) },
			"Fuse":                  func() { tensor.Fuse(nil)(x) },
			"Forward":               func() { tensor.Function{}.Apply(x) },
			"Backward":              func() { tensor.Function{Forward: forward}.Apply(s.Use(p)) },
			"Attention's option":    func() { tensor.Attention(heads, heads, heads, nil) },
			"Embedding's option":    func() { tensor.Embedding(x, ids, nil) },
			"MSELoss's option":      func() { tensor.MSELoss(x, x, nil) },
			"CrossEntropy's option": func() { tensor.CrossEntropy(x, ids, nil) },
			"NLLLoss's option":      func() { tensor.NLLLoss(x, ids, nil) },
			"SGD's option":          func() { optim.SGD(params, 1, nil) },
			"AdamW's option":        func() { optim.AdamW(params, 1, nil) },
			"a layer's option":      func() { nn.NewRMSNorm(s, 1, 0, nil) },
			"nn.Func":               func() { nn.Func(nil).Forward(x) },
			"Sequential":            func() { nn.Sequential{nil}.Forward(x) },
			"Predict":               func() { nn.Predict(nil, x) },
		})
		launch := func(define func(k *kernel.Builder)) func() {
			return func() { tensor.Launch(kernel.New("nil", define)) }
		}
		refused(tensor.ErrKernel, map[string]func(){
			"kernel.New": launch(nil),
			"Tiles":      launch(func(k *kernel.Builder) { k.Tiles("n", nil) }),
			"Loop":       launch(func(k *kernel.Builder) { k.Loop("n", nil) }),
			"Mean":       launch(func(k *kernel.Builder) { k.Mean("n", nil) }),
		})
		if p.Err() != nil || p.Grad(s) != nil || x.Version() != 0 {
			t.Errorf("a refusal changed something: %v, gradient %v, version %d", p.Err(), p.Grad(s), x.Version())
		}
	})
}
