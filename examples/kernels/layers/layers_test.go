package layers

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

func TestEachFunctionPassesItsChecks(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		check := func(f tensor.Function, shapes ...[]int) {
			for _, of := range []dtype.DType{dtype.Float64, dtype.BFloat16} {
				err := slatetest.CheckFunction(d, f, func(s *tensor.Scope) (in tensors) {
					random := rand.New(rand.NewPCG(1, 2))
					for _, shape := range shapes {
						in = append(in, tt.Normal(s, random, of, shape...).RequireGrad())
					}
					return in
				})
				if err != nil {
					t.Errorf("%s: %v", of, err)
				}
			}
		}
		check(RMSNormFunction(1e-5), []int{3, 7}, []int{7})
		check(SwiGLUFunction, []int{3, 7}, []int{3, 7})
		check(LinearFunction(false), []int{4, 4}, []int{4, 4})
		check(LinearFunction(true), []int{3, 7}, []int{5, 7}, []int{5})
	})
}

// ops are the three layers, in one of their forms.
type ops struct {
	norm   func(x, weight *tensor.Tensor, eps float64) *tensor.Tensor
	gate   func(gate, up *tensor.Tensor) *tensor.Tensor
	linear func(x, weight, bias *tensor.Tensor) *tensor.Tensor
}

var (
	builtIn = ops{(*tensor.Tensor).RMSNorm, tensor.SwiGLU, (*tensor.Tensor).Linear}
	plain   = ops{PlainRMSNorm, PlainSwiGLU, PlainLinear}
	own     = ops{RMSNorm, SwiGLU, Linear}
)

// model is three residual blocks and a last norm.
type model struct {
	tokens, width int
	dtype         dtype.DType // of the Params
	options       []tensor.Option
}

// train sums the gradients of two batches, and returns them with the peak of each batch.
func (m model) train(t *testing.T, d tensor.Device, o ops) (grads [][]float64, peaks [2]int64) {
	tt.Run(t, d, func(s *tensor.Scope) {
		random := tensor.NewGenerator(1)
		var params []*tensor.Param
		param := func(scale float64, shape ...int) *tensor.Param {
			params = append(params, tensor.NewParam(s.Nest(func() *tensor.Tensor {
				return tensor.Randn(s, random, m.dtype, shape...).MulScalar(scale)
			}).Donate()))
			return params[len(params)-1]
		}
		input, last := param(1, 2, m.tokens/2, m.width), param(1, m.width)
		var blocks [3]struct{ norm, joint, down, bias *tensor.Param }
		for i := range blocks {
			b, scale := &blocks[i], 1/float64(m.width)
			b.norm, b.joint, b.down, b.bias = param(1, m.width), param(scale, 4*m.width, m.width), param(scale, m.width, 2*m.width), param(1, m.width)
		}
		forward := func() *tensor.Tensor {
			x := s.Use(input).Clone()
			for _, b := range blocks {
				x = s.Nest(func() *tensor.Tensor {
					halves := o.linear(o.norm(x, s.Use(b.norm), 1e-5), s.Use(b.joint), nil).Chunk(-1, 2)
					return x.Add(o.linear(o.gate(halves[0], halves[1]), s.Use(b.down), s.Use(b.bias)))
				})
			}
			return o.norm(x, s.Use(last), 1e-5).Sin().Mean()
		}
		for batch := range peaks {
			s.ResetPeak()
			tt.Must(t, s.Do(func() error { return s.Nest(forward).Backward() }))
			peaks[batch] = s.Stats().PeakBytes
		}
		for _, p := range params {
			grads = append(grads, tensor.ToSlice[float64](p.Grad(s)))
			p.Release()
		}
	}, m.options...)
	return grads, peaks
}

func TestAModelHasTheGradientsOfPlainOps(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		m := model{tokens: 6, width: 5, dtype: dtype.Float64}
		got, _ := m.train(t, d, own)
		want, _ := m.train(t, d, plain)
		tt.Run(t, d, func(s *tensor.Scope) {
			for i := range want {
				tt.Values(t, fmt.Sprint("gradient ", i), tt.Vector(s, got[i]...), want[i], 1e-10)
			}
		})
	})
}

func TestAModelHasThePeakOfBuiltInOps(t *testing.T) {
	mixed := []tensor.Option{tensor.ComputeDType(dtype.BFloat16)}
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		for name, m := range map[string]model{
			"small":         {64, 16, dtype.Float32, nil},
			"small, mixed":  {64, 16, dtype.Float32, mixed},
			"large weights": {4, 384, dtype.Float32, nil},
			"large batches": {16384, 32, dtype.Float32, nil},
		} {
			_, want := m.train(t, d, builtIn)
			for which, o := range map[string]ops{
				"RMSNorm": {own.norm, builtIn.gate, builtIn.linear},
				"SwiGLU":  {builtIn.norm, own.gate, builtIn.linear},
				"Linear":  {builtIn.norm, builtIn.gate, own.linear},
				"all":     own,
			} {
				_, got := m.train(t, d, o)
				if got[0] > want[0] || got[1] > want[1] {
					t.Errorf("%s, with %s as a Function: peaks of %v bytes, but %v with built-in ops", name, which, got, want)
				}
			}
		}
	})
}

// A model's peak comes in its products, so the two ways of the norm's backward are measured alone.
func TestTheBackwardOfRMSNormHasThePeakOfTheBuiltIn(t *testing.T) {
	tt.Devices(t, func(t *testing.T, d tensor.Device) {
		for _, residual := range []bool{false, true} {
			peak := func(o ops) (bytes int64) {
				tt.Run(t, d, func(s *tensor.Scope) {
					x, w := tensor.Ones(s, dtype.Float32, 4096, 256).RequireGrad(), tensor.Ones(s, dtype.Float32, 256).RequireGrad()
					loss := s.Nest(func() *tensor.Tensor {
						if residual {
							return o.norm(x, w, 1e-5).Sum().Add(x.Sin().Sum())
						}
						return o.norm(x.Clone(), w, 1e-5).Sum()
					})
					s.ResetPeak()
					tt.Must(t, loss.Backward())
					bytes = s.Stats().PeakBytes
				})
				return bytes
			}
			if got, want := peak(own), peak(builtIn); got > want {
				t.Errorf("with a residual: %v, the peak is %d bytes, but %d with the built-in op", residual, got, want)
			}
		}
	})
}
