package safetensors_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

type tensors = map[string]*tensor.Tensor

func written(t *testing.T, content tensors) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	tensortest.Must(t, safetensors.WriteFile(path, content, map[string]string{"by": "test"}))
	return path
}

func opened(t *testing.T, path string) *safetensors.File {
	f, err := safetensors.Open(path)
	tensortest.Must(t, err)
	t.Cleanup(func() { tensortest.Must(t, f.Close()) })
	return f
}

func TestEveryTypeAndLayoutComesBack(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		want := tensors{"scalar": tensor.Scalar(s, 1.5), "empty": tensor.Zeros(s, dtype.Float32, 0, 3), "broadcast": tensor.Scalar(s, 7).Expand(2, 2)}
		for d := dtype.Float64; d.Valid(); d++ {
			want[d.String()] = tensor.FromSlice(s, []int{0, 1, 2, 3, 4, 5}, 2, 3).To(d).T()
		}
		f := opened(t, filepath.Dir(written(t, want)))
		if len(f.Names()) != len(want) || f.Metadata()["by"] != "test" {
			t.Fatalf("the file has %v and %v", f.Names(), f.Metadata())
		}
		for name := range want {
			got, err := f.Read(s, name)
			tensortest.Must(t, err)
			if tensortest.Same(t, name, got, want[name], 0); got.DType() != want[name].DType() {
				t.Errorf("%s has type %s", name, got.DType())
			}
		}
	})
}

func TestConvertingNeedsLittleMemory(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		want := tensor.Rand(s, tensor.NewGenerator(1), dtype.BFloat16, 1, 1025, 4099)
		f, got := opened(t, written(t, tensors{"x": want})), tensor.Empty(s, dtype.Float32, 1, 4099, 1025).T()
		s.ResetPeak()
		tensortest.Must(t, f.ReadInto(got, "x"))
		if extra := s.Stats().PeakBytes - s.Stats().InUseBytes; extra > 3<<20 {
			t.Errorf("reading took %d more bytes", extra)
		}
		if wrong := tensor.Item[int](got.Ne(want).Sum()); wrong != 0 {
			t.Errorf("%d elements differ", wrong)
		}
	})
}

func TestReadReturnsRunningOutOfMemory(t *testing.T) {
	var f *safetensors.File
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) { f = opened(t, written(t, tensors{"x": tensor.Zeros(s, dtype.Float32, 1<<12)})) })
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		_, err := f.Read(s, "x")
		if _, ok := errors.AsType[*tensor.MemoryError](err); !ok {
			t.Errorf("got %v", err)
		}
	}, tensor.MemoryLimit(1<<10))
}

type tiedModel struct {
	embedding *nn.Embedding
	output    *nn.Linear
}

func newTied(t *testing.T, s *tensor.Scope, d dtype.DType, value float64) tiedModel {
	weight := tensortest.Param(t, tensor.Full(s, d, value, 2, 3))
	return tiedModel{&nn.Embedding{Weight: weight}, &nn.Linear{Weight: weight, Bias: tensortest.Param(t, tensor.Full(s, d, -value, 2))}}
}

func (m tiedModel) holds(t *testing.T, s *tensor.Scope, weight, bias float64) {
	t.Helper()
	tensortest.Values(t, "the weight", m.output.Weight.Value(s), slices.Repeat([]float64{weight}, 6), 0)
	tensortest.Values(t, "the bias", m.output.Bias.Value(s), []float64{bias, bias}, 0)
}

func TestSaveAndLoadKeepTies(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		path, m := filepath.Join(t.TempDir(), "m"), newTied(t, s, dtype.Float64, 0)
		tensortest.Must(t, safetensors.Save(s, path, newTied(t, s, dtype.Float16, 2)))
		if names := opened(t, path).Names(); !slices.Equal(names, []string{"embedding.weight", "output.bias"}) {
			t.Errorf("the file has %v", names)
		}
		tensortest.Must(t, safetensors.Load(s, path, m))
		m.holds(t, s, 2, -2)

		other := written(t, tensors{"output.weight": tensor.Ones(s, dtype.Float32, 2, 3), "unknown": tensor.Scalar(s, 1)})
		tensortest.Must(t, safetensors.Load(s, other, m, safetensors.AllowMissing(), safetensors.AllowExtra()))
		m.holds(t, s, 1, -2)
	})
}

func TestLoadRenames(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		m, bias := newTied(t, s, dtype.Float32, 2), tensor.Full(s, dtype.Float32, 4, 2)
		path := written(t, tensors{"net.output.gamma": tensor.Ones(s, dtype.Float32, 2, 3), "net.output.bias": bias, "head.bias": bias})
		replace := func(pairs ...string) safetensors.LoadOption {
			return safetensors.Rename(strings.NewReplacer(pairs...).Replace)
		}
		for want, rename := range map[string]safetensors.LoadOption{
			`no tensor that is renamed to "embedding.weight"`: replace("net.", ""),
			`"head.bias", renamed to "top.bias",`:             replace("net.", "", "gamma", "weight", "head", "top"),
			`the name "output.bias"`:                          replace("net.", "", "head", "output"),
			"is nil":                                          safetensors.Rename(nil),
		} {
			if err := safetensors.Load(s, path, m, rename); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %q", err, want)
			}
			m.holds(t, s, 2, -2)
		}
		tensortest.Must(t, safetensors.Load(s, path, m, replace("net.", "", "head.bias", ""), replace("gamma", "weight")))
		m.holds(t, s, 1, 4)
	})
}

func TestBadFileChangesNothing(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		m, weight, bias := newTied(t, s, dtype.Float32, 2), tensor.Ones(s, dtype.Float32, 2, 3), tensor.Ones(s, dtype.Float32, 2)
		cut := written(t, tensors{"embedding.weight": weight, "output.bias": bias})
		info, err := os.Stat(cut)
		tensortest.Must(t, errors.Join(err, os.Truncate(cut, info.Size()-1)))
		for path, want := range map[string]string{
			cut:         cut,
			t.TempDir(): "neither",
			written(t, tensors{"embedding.weight": weight}):                                      `no tensor "output.bias"`,
			written(t, tensors{"embedding.weight": weight, "output.bias": weight}):               "must fit float32[2]",
			written(t, tensors{"embedding.weight": weight, "output.bias": bias.To(dtype.Int32)}): "is int32[2]",
			written(t, tensors{"embedding.weight": weight, "output.bias": bias, "more": bias}):   `"more"`,
		} {
			if err := safetensors.Load(s, path, m); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %q", err, want)
			}
			m.holds(t, s, 2, -2)
		}
	})
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		path, gone := written(t, tensors{"old": tensor.Scalar(s, 1)}), tensor.Scalar(s, 2)
		gone.Release()
		if err := safetensors.WriteFile(path, tensors{"new": gone}, nil); !errors.Is(err, tensor.ErrReleased) {
			t.Errorf("got error %v", err)
		}
		if safetensors.Save(s, path, "no model") == nil || safetensors.WriteFile(filepath.Dir(path), nil, nil) == nil {
			t.Error("a model with no Params, or a folder, was accepted")
		}
		if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 || !slices.Equal(opened(t, path).Names(), []string{"old"}) {
			t.Errorf("the folder holds %v", left)
		}
	})
}
