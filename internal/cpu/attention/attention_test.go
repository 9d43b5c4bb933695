package attention_test

import (
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/attention"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel/paralleltest"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

func TestResultsAreTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for level := range isa.Each {
		for _, h := range []devicetest.Heads{
			{DType: dtype.Float32, B: 1, H: 3, G: 1, L: 200, S: 200, D: 16, E: 8, Causal: true, Interleaved: true},
			{DType: dtype.BFloat16, B: 2, H: 2, G: 2, L: 70, S: 200, D: 8, E: 16, Causal: true},
			{DType: dtype.Float64, B: 1, H: 70, G: 1, L: 2, S: 100, D: 20, E: 20},
			{DType: dtype.Float32, B: 2, H: 4, G: 2, L: 4, S: 386, D: 32, E: 70, Causal: true},
			{DType: dtype.Float32, B: 1, H: 3, G: 1, L: 260, S: 260, D: 8, E: 8, Packed: []int{150, 2, 108}, Window: 50, Dropout: 0.1},
			{DType: dtype.Float32, B: 2, H: 3, G: 1, L: 130, S: 130, D: 8, E: 8, KeyLengths: []int{130, 20}, Bias: "LS", SoftCap: 3},
		} {
			t.Run(level.String()+"/"+h.String(), func(t *testing.T) {
				runtime.GOMAXPROCS(1)
				alone := h.Check(t, testenv.Must(cpu.Get()))
				for _, threads := range []int{3, 16} {
					runtime.GOMAXPROCS(threads)
					if got, _ := h.Run(t, testenv.Must(cpu.Get())); !slices.Equal(got, alone) {
						t.Errorf("%d threads changed the result", threads)
					}
				}
			})
		}
	}
}

// The blocks of a group wait for each other, so one worker alone must meet them in order.
func TestBackwardEndsWithoutHelp(t *testing.T) {
	paralleltest.OccupyHelper(t)
	devicetest.Heads{DType: dtype.Float32, B: 1, H: 3, G: 1, L: 200, S: 200, D: 16, E: 8, Causal: true}.Check(t, testenv.Must(cpu.Get()))
}

func TestWorkspaceGrowsNoFasterThanTheSequence(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	workspace := func(element dtype.DType, length int) int {
		_, bytes := devicetest.Heads{DType: element, B: 1, H: 1, G: 1, L: length, S: length, D: 4, E: 4, Causal: true}.Run(t, testenv.Must(cpu.Get()))
		return bytes
	}
	if short, long := workspace(dtype.Float32, 128), workspace(dtype.Float32, 1280); long != short {
		t.Errorf("float32 took %d bytes, and %d at ten times the length", short, long)
	}
	if short, long := workspace(dtype.Float16, 128), workspace(dtype.Float16, 1280); long > 2*short {
		t.Errorf("float16 took %d bytes, and %d at ten times the length", short, long)
	}
}

// attendTo returns the output of that many queries, all of which give key j the score score(j). Key j has the value j.
func attendTo(t *testing.T, queries, keys int, score func(j int) float64) []float32 {
	d := testenv.Must(cpu.Get())
	tensor := func(value func(row, column int) float64, rows, width int) device.View {
		base, err := d.Alloc(4 * rows * width)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { d.Free(base, 4*rows*width) })
		for i := range rows * width {
			tile.Slice[float32](base, rows*width)[i] = float32(value(i/width, i%width))
		}
		return device.View{Base: base, DType: dtype.Float32, Layout: layout.RowMajor(1, 1, rows, width)}
	}
	one := func(int, int) float64 { return 1 }
	a := device.Attention{
		Q:   tensor(one, queries, 16),
		K:   tensor(func(j, _ int) float64 { return score(j) }, keys, 16),
		V:   tensor(func(j, _ int) float64 { return float64(j) }, keys, 1),
		Out: tensor(one, queries, 1), LogSumExp: tensor(one, queries, 1), Scale: 1.0 / 16,
	}
	if err := attention.Forward(&a, d); err != nil {
		t.Fatal(err)
	}
	return tile.Slice[float32](a.Out.Base, queries)
}

func TestExtremeScoresBehaveAsInSoftmax(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct{ others, key250, want float64 }{
		{-inf, -inf, 0}, {-inf, -800, 250}, {-800, 800, 250}, {800, 800, 149.5}, {-1e30, -1e30, 149.5}, {0, inf, nan}, {0, nan, nan},
	} {
		for level := range isa.Each {
			for _, queries := range []int{1, 20} {
				for _, got := range attendTo(t, queries, 300, func(j int) float64 {
					if j == 250 {
						return c.key250
					}
					return c.others
				}) {
					if math.IsNaN(float64(got)) != math.IsNaN(c.want) || math.Abs(float64(got)-c.want) > 1e-3 {
						t.Fatalf("%v, %d queries, %+v: got %v", level, queries, c, got)
					}
				}
			}
		}
	}
}
