package kernel_test

import (
	"math"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// withInterpreter runs a test on each device, and then on the interpreter.
func withInterpreter(t *testing.T, test func(t *testing.T, s *tensor.Scope)) {
	t.Helper()
	tensortest.Scopes(t, test)
	t.Run("interpreter", func(t *testing.T) {
		tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) { test(t, s) }, tensor.Interpret())
	})
}

func agree(t *testing.T, what string, got, want *tensor.Tensor) {
	t.Helper()
	tensortest.Values(t, what, got, tensor.ToSlice[float64](want.To(dtype.Float64)), 1e-9)
}

func normal(s *tensor.Scope, seed uint64, shape ...int) *tensor.Tensor {
	return tensor.Randn(s, tensor.NewGenerator(seed), dtype.Float64, shape...)
}

func TestTilesBroadcastTransposeAndReduceAlongEitherRange(t *testing.T) {
	k := kernel.New("table", func(k *kernel.Builder) {
		turned, rows, cols, top := k.Tensor("turned", "n", "m"), k.Tensor("rows", "m"), k.Tensor("cols", "n"), k.Tensor("top")
		i, j := k.GridTiles("m"), k.Whole("n")
		x := k.Tensor("a", "m").Load(i).Mul(k.Tensor("b", "n").Load(j))
		turned.Store(x.Sub(x.MinAlong(j)), j, i)
		rows.Store(x.SumAlong(j), i)
		cols.AtomicAdd(x.SumAlong(i), j)
		cols.AtomicAdd(k.Number(1), j)
		top.AtomicMax(x.MaxAlong(i).MaxAlong(j))
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		const m, n = 301, 19
		a, b, turned, rows := normal(s, 1, m), normal(s, 2, n), normal(s, 3, n, m), normal(s, 4, m)
		cols, top := tensor.ZerosLike(b), tensor.Zeros(s, dtype.Float64)
		tensor.Launch(k, turned, rows, cols, top, a, b)
		x := a.Unsqueeze(1).Mul(b)
		agree(t, "transposed", turned, x.Sub(x.Min(1).Unsqueeze(1)).Transpose(0, 1))
		agree(t, "sums of rows", rows, x.Sum(1))
		agree(t, "sums of columns, and a count of rows", cols, x.Sum(0).AddScalar(m))
		agree(t, "maximum", top, x.Max())
	})
}

func TestLanesOutsideTheirOwnBoundsCountForNothing(t *testing.T) {
	const n, window = 150, 40
	k := kernel.New("band", func(k *kernel.Builder) {
		x, w := k.Tensor("x", "m", "n"), k.Tensor("w", "n", "d")
		copied, product, sums, places := k.Tensor("copied", "m", "n"), k.Tensor("product", "m", "d"), k.Tensor("sums", "m"), k.Tensor("places", "m")
		i, d := k.GridTiles("m"), k.Whole("d")
		total := k.Var(k.Number(0).Broadcast(i, d))
		var count, place kernel.Value
		k.TilesBetween("n", i.Iota().SubScalar(window-1), i.Iota().AddScalar(1), func(j kernel.Range) {
			tile := x.Load(i, j)
			copied.Store(tile, i, j)
			total.Set(total.Get().Add(k.Dot(tile, w.Load(j, d), j)))
			count, place = k.Number(1).Sum(), tile.ArgMax()
		})
		product.Store(total.Get(), i, d)
		sums.Store(count, i)
		places.Store(place, i)
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		x, w := normal(s, 1, n, n).MulScalar(2).Floor(), normal(s, 2, n, 3) // with ties
		copied, product, sums, places := tensor.ZerosLike(x), tensor.EmptyLike(w), normal(s, 3, n), tensor.Empty(s, dtype.Int64, n)
		inside := tensor.OnesLike(x).Tril(0).Triu(1 - window)
		tensor.Launch(k, x.MaskedFill(inside.EqScalar(0), math.NaN()), w, copied, product, sums, places)
		agree(t, "stores", copied, x.Mul(inside))
		agree(t, "product", product, x.Mul(inside).MatMul(w))
		agree(t, "count", sums, inside.Sum(1))
		agree(t, "first largest", places, x.MaskedFill(inside.EqScalar(0), math.Inf(-1)).ArgMax(1))
	})
}

func TestAnAtomicAddInsideBoundsCountsEveryLaneThatIsWithinThem(t *testing.T) {
	k := kernel.New("triangle", func(k *kernel.Builder) {
		sums := k.Tensor("sums", "n")
		i := k.GridTiles("n")
		k.TilesBetween("n", k.Int(0), i.Iota(), func(j kernel.Range) { sums.AtomicAdd(j.Iota(), j) })
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		sums := tensor.Zeros(s, dtype.Int64, 7)
		tensor.Launch(k, sums)
		tensortest.Values(t, "each index, times the lanes beyond it", sums, []float64{0, 5, 8, 9, 8, 5, 0}, 0)
	})
}

func TestFoldsOverRaggedRows(t *testing.T) {
	k := kernel.New("ragged", func(k *kernel.Builder) {
		out, x, spans := k.Tensor("out", "rows", "results"), k.Tensor("x", "n"), k.Tensor("spans", "rows", "ends")
		r := k.Grid("rows")
		from, to := spans.Load(r, k.Int(0)), spans.Load(r, k.Int(1))
		var results []kernel.Value
		k.TilesBetween("n", from, to, func(c kernel.Range) {
			v := x.Load(c)
			results = []kernel.Value{v.Sum(), v.Min(), v.ArgMin(), v.ArgMax()}
		})
		digits := k.Var(k.Int(0))
		k.LoopBetween("n", from, to, func(i kernel.Range) { digits.Set(digits.Get().MulScalar(10).Add(i.Iota())) })
		for i, v := range append(results, digits.Get()) {
			out.Store(v.Float(), r, k.Int(int64(i)))
		}
	})
	inf, nan := math.Inf(1), math.NaN()
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		x, out := tensor.FromSlice(s, []float64{4, 1, 2, 7, 1, 7, inf, inf, nan, nan}), tensor.Empty(s, dtype.Float64, 4, 5)
		tensor.Launch(k, out, x, tensor.FromSlice(s, []int64{-5, 6, 6, 8, 7, 2, 2, math.MaxInt64}).Reshape(4, 2))
		tensortest.Values(t, "folds", out, []float64{22, 1, 1, 3, 12345, inf, inf, 6, 6, 67, 0, inf, 0, 0, 0, nan, nan, 8, 8, 23456789}, 0)
	})
}

// A scan's backward sums over its lanes at every step.
func TestAReductionInALoopInTiles(t *testing.T) {
	k := kernel.New("scan", func(k *kernel.Builder) {
		sums, x := k.Tensor("sums", "time"), k.Tensor("x", "time", "width")
		k.Tiles("width", func(c kernel.Range) {
			state := k.Var(k.Number(0))
			k.Loop("time", func(i kernel.Range) {
				state.Set(state.Get().Add(x.Load(i, c)))
				sums.AtomicAdd(state.Get().TileSum(), i)
			})
		})
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		x, sums := normal(s, 1, 4, 2100), tensor.Zeros(s, dtype.Float64, 4)
		tensor.Launch(k, sums, x)
		agree(t, "sums", sums, x.CumSum(0).Sum(1))
	})
}

func TestShiftsPadWithZerosAndSkipWrites(t *testing.T) {
	k := kernel.New("shift", func(k *kernel.Builder) {
		y, x := k.Tensor("y", "n"), k.Tensor("x", "other")
		k.Tiles("n", func(i kernel.Range) { y.Store(x.Load(i.Shift(k.IntScalar("by")).Shift(k.Int(1))), i.Shift(k.Int(1))) })
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		for by, want := range map[int64][]float64{-2: {9, 0, 1, 2, 0}, 0: {9, 2, 0, 0, 0}, math.MinInt64: {9, 0, 0, 0, 0}, math.MaxInt64 - 2: {9, 0, 0, 0, 0}} {
			y := tensor.Full(s, dtype.Float32, 9, 5)
			tensor.Launch(k.WithInt("by", by), y, tensor.FromSlice(s, []float32{1, 2}))
			tensortest.Values(t, "shifted", y, want, 0)
		}
	})
}

func TestAtomicMaxKeepsNaNAndNeedsAWideTensor(t *testing.T) {
	k := kernel.New("raise", func(k *kernel.Builder) {
		top, x, ids := k.Tensor("top", "bins"), k.Tensor("x", "n"), k.Tensor("ids", "n")
		i := k.GridTiles("n")
		top.AtomicMax(x.Load(i), ids.Load(i))
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		x, ids := tensor.FromSlice(s, []float32{-3, -2, 1, float32(math.NaN()), 5, -9}), tensor.FromSlice(s, []int64{0, 0, 1, 1, 1, 2})
		top := tensor.Full(s, dtype.Float32, -4, 3)
		tensor.Launch(k, top, x, ids)
		tensortest.Values(t, "maxima", top, []float64{-2, math.NaN(), -4}, 0)
		mentions(t, tensortest.Refused(t, s, tensor.ErrKernel, func() { tensor.Launch(k, top.To(dtype.BFloat16), x, ids) }), "AtomicMax needs a tensor of 32 or 64 bits")
		mentions(t, tensortest.Refused(t, s, tensor.ErrIndex, func() {
			tensor.Launch(k, top, x, ids.AddScalar(1))
			tensor.ToSlice[float32](top)
		}), "index 3", "tile_test.go")
	})
}

func TestATileThatIsTooLargeIsAnError(t *testing.T) {
	k := kernel.New("outer", func(k *kernel.Builder) {
		total, x := k.Tensor("total"), k.Tensor("x", "n")
		i, j := k.Whole("n"), k.Whole("n")
		total.Store(x.Load(i).Mul(x.Load(j)).SumAlong(i).SumAlong(j))
	})
	withInterpreter(t, func(t *testing.T, s *tensor.Scope) {
		mentions(t, tensortest.Refused(t, s, tensor.ErrKernel, func() {
			total := tensor.Empty(s, dtype.Float32)
			tensor.Launch(k, total, tensor.Ones(s, dtype.Float32, 5000))
			tensor.Item[float32](total)
		}), `kernel "outer" (tile_test.go:`, "not Whole")
	})
}

func TestTheInterpreterFindsRacesBetweenLanesOfATile(t *testing.T) {
	for name, define := range map[string]func(k *kernel.Builder, x kernel.Tensor){
		"a neighbour in a tile of the grid": func(k *kernel.Builder, x kernel.Tensor) {
			i := k.GridTiles("n")
			x.Store(x.Load(i.Shift(k.Int(1))), i)
		},
		"one element for a tile of the grid": func(k *kernel.Builder, x kernel.Tensor) {
			x.Store(x.Load(k.Int(0)), k.GridTiles("n"))
		},
		"two lanes of one store": func(k *kernel.Builder, x kernel.Tensor) { x.Store(k.Number(1), k.Whole("n").Iota().DivScalar(2)) },
	} {
		tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
			k := kernel.New(name, func(k *kernel.Builder) { define(k, k.Tensor("x", "n")) })
			mentions(t, tensortest.Refused(t, s, tensor.ErrRace, func() { tensor.Launch(k, tensor.Ones(s, dtype.Float32, 3)) }), name)
		}, tensor.Interpret())
	}
}

func TestDotOfHalvesRunsOnTheTensorCores(t *testing.T) {
	k := kernel.New("square", func(k *kernel.Builder) {
		y, a, b := k.Tensor("y", "m", "n"), k.Tensor("a", "m", "k"), k.Tensor("b", "k", "n")
		i, j, l := k.GridTiles("m"), k.GridTiles("n"), k.Whole("k")
		y.Store(k.Dot(a.Load(i, l).Square().CastLike(b), b.Load(l, j), l), i, j)
	})
	for b, want := range map[dtype.DType]bool{dtype.BFloat16: true, dtype.Float16: true, dtype.Float32: false} {
		source, err := k.CUDA(dtype.Float32, dtype.Float32, b)
		if err != nil || strings.Contains(source, "wgmma") != want {
			t.Errorf("%s: error %v, or the tensor cores are used unless %t", b, err, want)
		}
	}
	_, err := k.IR(dtype.Int64, dtype.Int64, dtype.Int64)
	mentions(t, err, "dot is not defined on int values", "tile_test.go")
}
