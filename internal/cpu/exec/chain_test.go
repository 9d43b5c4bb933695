package exec_test

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/kernel"
)

type value = kernel.Value

var (
	unaries = []func(value) value{
		value.Neg, value.Abs, value.Exp, value.Expm1, value.Log, value.Log1p, value.Sqrt, value.Rsqrt,
		value.Tanh, value.Sigmoid, value.Erf, value.Floor, value.Sin,
	}
	binaries    = []func(a, b value) value{value.Add, value.Sub, value.Mul, value.Mul, value.Div, value.Maximum, value.Minimum}
	comparisons = []func(a, b value) value{value.Eq, value.Ne, value.Lt, value.Le}
	gates       = []func(a, b value) value{value.And, value.Or, value.Xor, value.Eq, value.Ne}
)

func draw[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// longKernel defines a kernel of many pointwise ops, with loads, stores, folds and loops among them. Its values stay
// in use for long enough to be spilled.
func longKernel(r *rand.Rand) func(*kernel.Builder) {
	return func(k *kernel.Builder) {
		var matrices []kernel.Tensor
		for _, name := range []string{"a", "b", "c", "read"} {
			matrices = append(matrices, k.Tensor(name, "rows", "cols"))
		}
		ofRow, ofColumn, total := k.Tensor("row", "rows"), k.Tensor("column", "cols"), k.Tensor("total", "rows")
		halves := k.Tensor("halves", "rows", "cols")
		row, sum := k.Grid("rows"), k.Number(0)
		var folds []value
		k.Tiles("cols", func(c kernel.Range) {
			floats := []value{matrices[3].Load(row, c), matrices[0].Load(row, c), ofRow.Load(row), ofColumn.Load(c), k.Number(0.75)}
			truths := []value{floats[0].Lt(floats[1]), c.Iota().Lt(row.Iota())}
			for range 2 + r.IntN(60) {
				x, y, z := floats[len(floats)-1-r.IntN(2)], draw(r, floats), draw(r, floats)
				switch r.IntN(16) {
				case 0:
					floats = append(floats, draw(r, matrices).Load(row, c))
				case 1:
					draw(r, matrices[:3]).Store(x, row, c)
				case 2:
					folds = append(folds, y.Clamp(-9, 9).Sum())
				case 3, 4:
					truths = append(truths, draw(r, comparisons)(x, y), draw(r, gates)(draw(r, truths), draw(r, truths).Not()))
				case 5:
					floats = append(floats, k.Where(draw(r, truths), x, y), draw(r, truths).Float())
				case 6, 7:
					floats = append(floats, draw(r, unaries)(x))
				case 8:
					floats = append(floats, x.Mul(y).Sub(z), z.Sub(x.Mul(y)), x.Mul(x).Add(z), x.Sub(y).Exp())
				case 9:
					floats = append(floats, halves.Load(row, c), x.CastLike(halves))
				case 10:
					halves.Store(x, row, c)
				case 11:
					running := k.Var(x.Add(floats[0]))
					k.Loop("rows", func(other kernel.Range) {
						running.Set(running.Get().Mul(y).Add(z.Mul(matrices[3].Load(other, c)).Tanh()))
					})
					floats = append(floats, running.Get())
				default:
					floats = append(floats, draw(r, binaries)(x, y))
				}
			}
			all := k.Number(0)
			for _, x := range floats {
				all = all.Add(k.Where(draw(r, truths).Or(x.IsNaN()), k.Number(1), x.Clamp(-9, 9)))
			}
			matrices[2].Store(all, row, c)
		})
		for _, fold := range folds {
			sum = sum.Add(fold)
		}
		total.Store(sum, row)
	}
}

// floatsOf returns a view's own memory, or a copy if that holds bfloat16.
func floatsOf(view device.View) (widened []float32) {
	if view.DType == dtype.BFloat16 {
		for _, h := range unsafe.Slice((*uint16)(view.Base.Host()), view.Len()) {
			widened = append(widened, half.FromBFloat16(h))
		}
		return widened
	}
	return unsafe.Slice((*float32)(view.Base.Host()), view.Len())
}

func TestChainsGiveTheBitsOfTheirSteps(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" || isa.Current() == isa.Portable {
		t.Skip("there is no generated code on this system")
	}
	edges := []float32{0, float32(math.Copysign(0, -1)), 1, -3, 1e-40, 100, -200, 3e38, float32(math.Inf(-1)), float32(math.NaN())}
	same := func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) || a != a && b != b }
	for level := range isa.Each {
		compiled := 0
		for seed := uint64(0); seed < uint64(*kernels) && level != isa.Portable; seed++ {
			r := rand.New(rand.NewPCG(seed, 0))
			k, sizes := kernel.New("long", longKernel(r)), draw(r, [][]int{{4, 8}, {5, 3}, {3, 14}, {2, 19}, {3, 29}, {3, 48}, {7, 64}, {2, 160}, {2, 2048 + 21}})
			steps, chains, repeated := prepare(t, k, sizes...), prepare(t, k, sizes...), r.IntN(4) == 0
			for _, l := range []*device.Launch{steps, chains} {
				for i, view := range l.Args[:4] {
					copy(floatsOf(view)[3*i:], edges)
				}
				if repeated {
					l.Args[3].Strides[1] = 0
				}
				exec.SetGrain(t, map[bool]float64{true: 20, false: math.Inf(1)}[l == chains])
				if err := exec.Run(l, host(t)); err != nil {
					t.Fatal(err)
				}
			}
			compiled += min(1, exec.Routines(chains.Program))
			for i, view := range steps.Args {
				if !slices.EqualFunc(floatsOf(view), floatsOf(chains.Args[i]), same) {
					t.Fatalf("%s, seed %d, sizes %v: tensor %d differs\n%s", level, seed, sizes, i, steps.Program)
				}
			}
		}
		if level != isa.Portable && compiled < *kernels*3/4 {
			t.Errorf("%s: only %d kernels of %d ran generated code", level, compiled, *kernels)
		}
	}
}
