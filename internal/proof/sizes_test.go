package proof_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/npy"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

const huge = 1 << 50

func TestSizesThatCannotFitAreRefused(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g, one := tensor.NewGenerator(1), tensor.Ones(s, dtype.Float32)
		wide, empty := one.Expand(1<<25, 1<<25), tensor.Zeros(s, dtype.Float32, huge, 0)
		for name, call := range map[string]func(){
			"ToSlice":           func() { tensor.ToSlice[float32](wide) },
			"ToRows":            func() { tensor.ToRows[float32](wide) },
			"ToRows of nothing": func() { tensor.ToRows[float32](empty) },
			"FromRows":          func() { tensor.FromRows(s, slices.Repeat([][]float64{make([]float64, 1<<21)}, 1<<21)) },
			"RandPerm":          func() { tensor.RandPerm(s, g, huge) },
			"Arange":            func() { tensor.Arange(s, dtype.Int64, 0, huge, 1) },
			"OneHot":            func() { one.To(dtype.Int64).OneHot(huge) },
			"Batches":           func() { nn.Batches(nil, 1, empty)(func([]*tensor.Tensor) bool { return false }) },
		} {
			if _, ok := errors.AsType[*tensor.MemoryError](s.Do(func() error { call(); return nil })); !ok {
				t.Errorf("%s was not refused", name)
			}
		}
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.RoPEFrequencies(huge, 10) })
		s.ResetPeak()
		if text := fmt.Sprint(wide); strings.Count(text, "[1 1 1 ... 1 1 1]") != 6 || s.Stats().PeakBytes > 1<<12 {
			t.Errorf("with a peak of %d bytes, it printed %s", s.Stats().PeakBytes, text)
		}
		if text := fmt.Sprintf("%+v", wide); !strings.Contains(text, "out of memory") {
			t.Errorf("it printed %s", text)
		}
	})
}

var emptyShapes = [][]int{
	{huge, 0}, {0, huge}, {huge, 0, 2}, {2, huge, 0}, {2, 0, huge}, {0, huge, 2}, {huge, 2, 0}, {1 << 25, 0, 1 << 25},
	{1 << 25, 1 << 25, 0, 2}, {1 << 25, 1 << 25, 2, 0}, {1, 1, huge, 0}, {0, 2, huge, 2}, {2, 0, huge, 2},
}

// An op that walks a huge dimension never returns, and so fails by the test's deadline.
func TestEveryMethodReturnsOnEmptyTensors(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for method := range reflect.TypeFor[*tensor.Tensor]().Methods() {
			eachEmpty(t, s, method.Name, func(x *tensor.Tensor, dim int) *tensor.Tensor {
				args := []reflect.Value{reflect.ValueOf(x)}
				for i := 1; i < method.Type.NumIn(); i++ {
					arg := reflect.New(method.Type.In(i)).Elem()
					switch value := arg.Addr().Interface().(type) {
					case **tensor.Tensor:
						*value = x.Clone()
					case **tensor.Generator:
						*value = tensor.NewGenerator(1)
					case *int:
						*value = dim
					case *float64:
						*value = 0.5
					case *[]int:
						arg = reflect.ValueOf(dim)
					case *dtype.DType:
						*value = dtype.BFloat16
					case *io.Writer:
						*value = io.Discard
					case *io.Reader:
						*value = strings.NewReader("")
					case *tensor.Order:
					default:
						return nil
					}
					args = append(args, arg)
				}
				for _, result := range method.Func.Call(args) {
					if y, ok := reflect.TypeAssert[*tensor.Tensor](result); ok {
						return y
					}
				}
				return nil
			})
		}
	}, tensor.MemoryLimit(1<<20))
}

func TestOtherOpsReturnOnEmptyTensors(t *testing.T) {
	type T = *tensor.Tensor
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		ids := func(shape ...int) T { return tensor.Zeros(s, dtype.Int64).Expand(shape...) }
		ones := func(shape ...int) T { return tensor.Ones(s, dtype.Float32).RequireGrad().Expand(shape...) }
		rows := func(x T) T { return ids(x.Shape()[:x.Dim()-1]...) }
		for name, op := range map[string]func(x T, dim int) T{
			"Sum of all":   func(x T, _ int) T { return x.Sum() },
			"Sum of two":   func(x T, d int) T { return x.Sum(d, (d+1)%x.Dim()) },
			"Var of two":   func(x T, d int) T { return x.Var(d, (d+1)%x.Dim()) },
			"Max of two":   func(x T, d int) T { return x.Max(d, (d+1)%x.Dim()) },
			"LogSumExp":    func(x T, d int) T { return x.LogSumExp(d, (d+1)%x.Dim()) },
			"Any of two":   func(x T, d int) T { return x.Any(d, (d+1)%x.Dim()) },
			"transposed":   func(x T, d int) T { return x.Transpose(0, d).Exp().Mean() },
			"broadcast":    func(x T, _ int) T { return x.Mul(ones(x.Size(-1))).Add(ones()) },
			"TopK":         func(x T, d int) T { y, _ := x.TopK(d, 0); return y },
			"outer":        func(x T, _ int) T { return x.MatMul(x.Transpose(-1, -2)) },
			"inner":        func(x T, _ int) T { return x.Transpose(-1, -2).MatMul(x) },
			"half inner":   func(x T, _ int) T { x = x.To(dtype.BFloat16); return x.Transpose(-1, -2).MatMul(x) },
			"by a vector":  func(x T, _ int) T { return x.MatMul(ones(x.Size(-1))) },
			"Linear":       func(x T, d int) T { return x.Linear(ones(d, x.Size(-1)), ones(d)) },
			"RMSNorm":      func(x T, _ int) T { return x.RMSNorm(ones(x.Size(-1)), 1) },
			"LayerNorm":    func(x T, _ int) T { return x.LayerNorm(nil, nil, 1) },
			"Gather":       func(x T, d int) T { return x.Gather(d, ids(x.Shape()...)) },
			"ScatterAdd":   func(x T, d int) T { return x.ScatterAdd(d, ids(x.Shape()...), x) },
			"IndexSelect":  func(x T, d int) T { return x.IndexSelect(d, ids(2)) },
			"OneHot":       func(x T, _ int) T { return ids(x.Shape()...).OneHot(2) },
			"Embedding":    func(x T, _ int) T { return tensor.Embedding(ones(2, 2), ids(x.Shape()...)) },
			"of no width":  func(x T, _ int) T { return tensor.Embedding(ones(2, x.Size(-1)), rows(x)) },
			"Cat":          func(x T, d int) T { return tensor.Cat(d, x, x) },
			"Stack":        func(x T, d int) T { return tensor.Stack(d, x, x) },
			"Where":        func(x T, _ int) T { return tensor.Where(x.IsNaN(), x, x) },
			"SwiGLU":       func(x T, _ int) T { return tensor.SwiGLU(x, x) },
			"RoPE":         func(x T, _ int) T { c := ones(x.Size(-2), x.Size(-1)/2).Detach(); return x.RoPE(c, c) },
			"Attention":    func(x T, _ int) T { return tensor.Attention(x, x, x) },
			"MSELoss":      func(x T, _ int) T { return tensor.MSELoss(x, x) },
			"CrossEntropy": func(x T, _ int) T { return tensor.CrossEntropy(x, rows(x)) },
			"NLLLoss":      func(x T, _ int) T { return tensor.NLLLoss(x, rows(x)) },
			"LinearLoss":   func(x T, _ int) T { return tensor.LinearCrossEntropy(x, ones(2, x.Size(-1)), nil, rows(x)) },
			"Transfer":     func(x T, _ int) T { return tensor.Transfer(s, x.Detach()) },
			"Randn":        func(x T, _ int) T { return tensor.Randn(s, tensor.NewGenerator(1), dtype.Float32, x.Shape()...) },
			"Step": func(x T, _ int) T {
				params := []*tensor.Param{tensortest.Param(t, x)}
				tensortest.Must(t, s.Use(params[0]).Sum().Backward())
				optim.ClipGradNorm(s, params, 1)
				tensortest.Must(t, optim.AdamW(params, 1).Step(s))
				return nil
			},
		} {
			eachEmpty(t, s, name, op)
		}
	}, tensor.MemoryLimit(1<<20))
}

// alwaysFit has ops whose results are empty or scalars.
var alwaysFit = []string{"Exp", "Softmax", "LogSoftmax", "CumSum", "Sort", "LayerNorm", "Sum of all", "MSELoss", "Gather", "Cat", "Step"}

// eachEmpty runs op and its backward along each dimension of each empty shape. A refusal will do, if it is typed.
func eachEmpty(t *testing.T, s *tensor.Scope, name string, op func(x *tensor.Tensor, dim int) *tensor.Tensor) {
	for _, shape := range emptyShapes {
		for dim := range shape {
			err := s.Do(func() error {
				y := op(tensor.Zeros(s, dtype.Float32, shape...).RequireGrad().Clone(), dim)
				if y == nil || !y.RequiresGrad() {
					return nil
				}
				return y.Sum().Backward()
			})
			if full, ok := errors.AsType[*tensor.MemoryError](err); ok && slices.Contains(alwaysFit, name) {
				t.Errorf("%s of shape %v: %v", name, shape, full)
			}
		}
	}
}

func TestEmptyTensorsGoThroughFiles(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, shape := range emptyShapes {
			x := tensor.Zeros(s, dtype.Float32, shape...)
			for _, opts := range [][]npy.Option{nil, {npy.FortranOrder(), npy.BigEndian()}} {
				var file bytes.Buffer
				tensortest.Must(t, npy.Write(&file, x, opts...))
				y, err := npy.Read(s, bytes.NewReader(file.Bytes()), int64(file.Len()))
				tensortest.Must(t, err)
				tensortest.Same(t, "the array", y, x, 0)
			}
			path, model := filepath.Join(t.TempDir(), "empty"), map[string]*tensor.Param{"x": tensortest.Param(t, x)}
			tensortest.Must(t, safetensors.Save(s, path, model))
			tensortest.Must(t, safetensors.Load(s, path, model))
		}
	})
}
