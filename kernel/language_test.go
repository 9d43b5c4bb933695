package kernel_test

import (
	"go/build"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func TestEachMethodComputesWhatItsNameSays(t *testing.T) {
	type value = kernel.Value
	with := func(method func(value, float64) value) func(value) value {
		return func(v value) value { return method(v, 2) }
	}
	whole := func(v value) value { return v.MulScalar(4).Cast(dtype.Int64) }
	bits := func(x float64) int64 {
		if math.IsNaN(x) {
			return 0
		}
		return int64(4 * x)
	}
	inputs := []float64{0.25, 1, 2, 3.5, -1.5, math.NaN()}
	methods := []struct {
		name   string
		kernel func(v value) value
		want   func(x float64) float64
	}{
		{"Neg", value.Neg, func(x float64) float64 { return -x }},
		{"Abs", value.Abs, math.Abs},
		{"Square", value.Square, func(x float64) float64 { return x * x }},
		{"Reciprocal", value.Reciprocal, func(x float64) float64 { return 1 / x }},
		{"Exp", value.Exp, math.Exp},
		{"Expm1", value.Expm1, math.Expm1},
		{"Log", value.Log, math.Log},
		{"Log1p", value.Log1p, math.Log1p},
		{"Sqrt", value.Sqrt, math.Sqrt},
		{"Rsqrt", value.Rsqrt, func(x float64) float64 { return 1 / math.Sqrt(x) }},
		{"Sin", value.Sin, math.Sin},
		{"Cos", value.Cos, math.Cos},
		{"Tanh", value.Tanh, math.Tanh},
		{"Sigmoid", value.Sigmoid, func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }},
		{"Erf", value.Erf, math.Erf},
		{"Floor", value.Floor, math.Floor},
		{"IsNaN", value.IsNaN, func(x float64) float64 { return truth(math.IsNaN(x)) }},
		{"Clamp", func(v value) value { return v.Clamp(-1, 2) }, func(x float64) float64 { return min(max(x, -1), 2) }},
		{"AddScalar", with(value.AddScalar), func(x float64) float64 { return x + 2 }},
		{"SubScalar", with(value.SubScalar), func(x float64) float64 { return x - 2 }},
		{"MulScalar", with(value.MulScalar), func(x float64) float64 { return x * 2 }},
		{"DivScalar", with(value.DivScalar), func(x float64) float64 { return x / 2 }},
		{"PowScalar", with(value.PowScalar), func(x float64) float64 { return x * x }},
		{"ModScalar", with(value.ModScalar), func(x float64) float64 { return math.Mod(x, 2) }},
		{"EqScalar", with(value.EqScalar), func(x float64) float64 { return truth(x == 2) }},
		{"NeScalar", with(value.NeScalar), func(x float64) float64 { return truth(x != 2) }},
		{"LtScalar", with(value.LtScalar), func(x float64) float64 { return truth(x < 2) }},
		{"LeScalar", with(value.LeScalar), func(x float64) float64 { return truth(x <= 2) }},
		{"GtScalar", with(value.GtScalar), func(x float64) float64 { return truth(x > 2) }},
		{"GeScalar", with(value.GeScalar), func(x float64) float64 { return truth(x >= 2) }},
		{"And", func(v value) value { return v.GtScalar(0).And(v.LtScalar(2)) }, func(x float64) float64 { return truth(x > 0 && x < 2) }},
		{"Or", func(v value) value { return v.LtScalar(0).Or(v.LtScalar(2)) }, func(x float64) float64 { return truth(x < 2) }},
		{"Xor", func(v value) value { return v.GtScalar(0).Xor(v.LtScalar(2)) }, func(x float64) float64 { return truth(x <= 0 || x >= 2) }},
		{"Atan2", func(v value) value { return v.Atan2(v.SubScalar(2)) }, func(x float64) float64 { return math.Atan2(x, x-2) }},
		{"BitwiseNot", func(v value) value { return whole(v).BitwiseNot() }, func(x float64) float64 { return float64(^bits(x)) }},
		{"ShiftLeft", func(v value) value { return whole(v).ShiftLeft(whole(v)) }, func(x float64) float64 { return float64(bits(x) << uint64(bits(x))) }},
		{"ShiftRight", func(v value) value {
			return whole(v).ShiftRight(whole(v).Abs().Mod(whole(v.MulScalar(0).AddScalar(1))))
		}, func(x float64) float64 {
			return float64(bits(x) >> (max(bits(x), -bits(x)) % 4))
		}},
		{"Cast", func(v value) value { return v.MulScalar(100).Cast(dtype.Uint8) }, func(x float64) float64 { return float64(min(max(bits(x)*25, 0), 255)) }},
		{"Not", func(v value) value { return v.IsNaN().Not() }, func(x float64) float64 { return truth(!math.IsNaN(x)) }},
	}
	all := kernel.New("all", func(k *kernel.Builder) {
		y, x := k.Tensor("y", "methods", "n"), k.Tensor("x", "n")
		k.Tiles("n", func(i kernel.Range) {
			for row, m := range methods {
				y.Store(m.kernel(x.Load(i)).Float(), k.Int(int64(row)), i)
			}
		})
	})
	engines(t, func(t *testing.T, s *tensor.Scope) {
		y := tensor.Empty(s, dtype.Float64, len(methods), len(inputs))
		tensor.Launch(all, y, tensor.FromSlice(s, inputs))
		for row, m := range methods {
			var want []float64
			for _, x := range inputs {
				want = append(want, m.want(x))
			}
			tensortest.Values(t, m.name, y.Select(0, row), want, 1e-12)
		}
	})
}

func TestReductionsScansAndLoops(t *testing.T) {
	summary := kernel.New("summary", func(k *kernel.Builder) {
		y, running, x := k.Tensor("y", "facts"), k.Tensor("running", "n"), k.Tensor("x", "n")
		load := func(i kernel.Range) kernel.Value { return x.Load(i) }
		facts := []kernel.Value{k.Sum("n", load), k.Mean("n", load), k.Max("n", load), k.Min("n", load), k.Constant("c")}
		lowest, product := k.Var(k.Int(99)), k.Var(k.Int(1))
		k.Tiles("n", func(i kernel.Range) {
			v := load(i)
			facts = append(facts, v.ArgMax(), v.ArgMin(), v.Max(), v.Min())
			lowest.Set(lowest.Get().Minimum(v.TileMin()))
			running.Store(v.CumSum(), i)
		})
		k.Loop("n", func(i kernel.Range) { product.Set(product.Get().Mul(load(i))) })
		for i, fact := range append(facts, lowest.Get(), product.Get()) {
			y.Store(fact.Float(), k.Int(int64(i)))
		}
	})
	engines(t, func(t *testing.T, s *tensor.Scope) {
		x, y := tensor.FromSlice(s, []int32{2, -1, 5, 1, 5, -3, 1, 2}), tensor.Empty(s, dtype.Float32, 11)
		for _, c := range []float64{0.5, 4} {
			running := tensor.EmptyLike(x)
			tensor.Launch(summary.With("c", c), y, running, x)
			tensortest.Values(t, "facts", y, []float64{12, 1.5, 5, -3, c, 2, 5, 5, -3, -3, 300}, 0)
			tensortest.Values(t, "running sum", running, []float64{2, 1, 6, 7, 12, 9, 10, 12}, 0)
		}
	})
}

func TestListingsNeedDTypesAndConstants(t *testing.T) {
	fill := kernel.New("fill", func(k *kernel.Builder) { k.Tensor("x").Store(k.Constant("value")) })
	_, err := fill.CUDA(dtype.Int32)
	mentions(t, err, `"value" has no value`)
	_, err = fill.With("value", 0.5).IR(dtype.Int32)
	mentions(t, err, "must be int, but is the constant 0.5")
	for _, dtypes := range [][]dtype.DType{nil, {0}, {dtype.Int32, dtype.Int32}} {
		_, err = fill.With("value", 1).IR(dtypes...)
		mentions(t, err, "a dtype for each of its 1 tensors")
	}
	if listing, err := fill.With("value", 42).IR(dtype.Int32); err != nil || !strings.Contains(listing, "int = const 42") {
		t.Errorf("got %q, error %v", listing, err)
	}
	if !strings.Contains(fill.String(), `scalar "value"`) {
		t.Errorf("got %q", fill)
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "*/ \"}; \\\n#error injected\n\x00 ☃ %s ??/"
	odd := kernel.New(name, func(k *kernel.Builder) {
		x := k.Tensor(name, name)
		k.Tiles(name, func(i kernel.Range) { x.Store(k.Scalar(name), i) })
	})
	engines(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Zeros(s, dtype.Float32, 2)
		tensor.Launch(odd.With(name, 3), x)
		tensortest.Values(t, "x", x, []float64{3, 3}, 0)
	})
	t.Run("nvrtc", func(t *testing.T) {
		cudatest.RequireNVRTC(t)
		source, err := odd.CUDA(dtype.Float32)
		tensortest.Must(t, err)
		_, err = nvrtc.Compile(nvrtc.Program{Name: "odd.cu", Source: source, Arch: "sm_90"})
		tensortest.Must(t, err)
	})
}

func TestADamagedCacheIsRebuilt(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		cache := t.TempDir()
		t.Setenv("SLATE_CACHE", cache)
		launch := func() []string {
			// A new definition has nothing compiled in memory, so it goes to the disk.
			x := tensor.FromSlice(s, []float32{0})
			tensor.Launch(kernel.New("seven", func(k *kernel.Builder) { k.Tensor("x", "n").Store(k.Number(7), k.Grid("n")) }), x)
			tensortest.Equal(t, "x", tensor.Item[float32](x), 7) // a conversion would add a kernel of its own to the cache
			entries, err := filepath.Glob(filepath.Join(cache, "*", "*"))
			tensortest.Must(t, err)
			return entries
		}
		entries := launch()
		if (len(entries) == 0) != s.Device().IsCPU() {
			t.Fatalf("the cache holds %q", entries)
		}
		for _, entry := range entries {
			whole, err := os.ReadFile(entry)
			tensortest.Must(t, err)
			tensortest.Must(t, os.WriteFile(entry, whole[:len(whole)/2], 0o600))
			launch()
			if mended, err := os.ReadFile(entry); err != nil || len(mended) != len(whole) {
				t.Errorf("the entry has %d of its %d bytes, error %v", len(mended), len(whole), err)
			}
		}
	})
}

func TestImportingKernelBringsNoDeviceAndNoOtherModule(t *testing.T) {
	const module = "github.com/slate/slate/"
	var visit func(folder string)
	visit = func(folder string) {
		p, err := build.ImportDir(filepath.Join("..", folder), 0)
		tensortest.Must(t, err)
		for _, path := range p.Imports {
			inner, ours := strings.CutPrefix(path, module)
			switch {
			case !ours && strings.Contains(path, "."), strings.HasPrefix(inner, "internal/cpu"), inner == "internal/cuda":
				t.Errorf("%s imports %s", folder, path)
			case ours:
				visit(inner)
			}
		}
	}
	visit("kernel")
}
