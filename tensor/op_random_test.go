package tensor_test

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestDrawsFollowTheStreamOnAnyStrides(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g := tensor.NewGenerator(7)
		first := tensor.Rand(s, g, dtype.Float64, 30)
		state := g.State()
		second := scattered(tensor.Zeros(s, dtype.Float64, 2, 3, 5)).UniformInPlace(0, 1, g)
		want := byIndex([]int{60}, func(i []int) float64 { return ir.Uniform(7, int64(i[0])) }).data
		tensortest.Values(t, "the first draw", first, want[:30], 0)
		tensortest.Values(t, "the second", second, want[30:], 0)
		var resumed tensor.Generator
		resumed.SetState(state)
		tensortest.Values(t, "the second again, in float32", tensor.Rand(s, &resumed, dtype.Float32, 30), want[30:], 1e-7)
	})
}

func TestDistributions(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		const n = 40_000
		g, empty := tensor.NewGenerator(1), func(d dtype.DType) ten { return tensor.Empty(s, d, n) }
		for name, c := range map[string]struct {
			x                          ten
			mean, variance, low, below float64
		}{
			"Rand in bfloat16": {tensor.Rand(s, g, dtype.BFloat16, n), 0.5, 1.0 / 12, 0, 1},
			"UniformInPlace":   {empty(dtype.Float32).UniformInPlace(-1, 5, g), 2, 3, -1, 5},
			"Randn":            {tensor.Randn(s, g, dtype.Float32, n), 0, 1, -6, 6},
			"NormalInPlace":    {empty(dtype.Float64).NormalInPlace(3, 0.5, g), 3, 0.25, 0, 6},
			"RandInt":          {tensor.RandInt(s, g, dtype.Int32, -2, 5, n), 1, 4, -2, 5},
			"RandInt of bools": {tensor.RandInt(s, g, dtype.Bool, 0, 2, n), 0.5, 0.25, 0, 2},
			"RandInt of many":  {tensor.RandInt(s, g, dtype.Int64, 0, 1<<50, n), 1 << 49, 1 << 100 / 12.0, 0, 1 << 50},
			"Dropout":          {tensor.Ones(s, dtype.Float32, n).Dropout(0.2, g), 1, 0.25, 0, 1.26},
		} {
			x := tensor.ToSlice[float64](c.x)
			mean, variance := plainMean(x), plainVariance(1)(x)
			if math.Abs(mean-c.mean) > 0.02*math.Sqrt(c.variance) || math.Abs(variance/c.variance-1) > 0.03 || slices.Min(x) < c.low || slices.Max(x) >= c.below {
				t.Errorf("%s: mean %v, variance %v, from %v to %v", name, mean, variance, slices.Min(x), slices.Max(x))
			}
		}
		order := tensor.ToSlice[int](tensor.RandPerm(s, g, 100))
		if slices.IsSorted(order) || !slices.Equal(slices.Sorted(slices.Values(order)), tensor.ToSlice[int](tensor.Arange(s, dtype.Int64, 0, 100, 1))) {
			t.Errorf("RandPerm gave %v", order)
		}
	})
}

func TestGoroutinesDrawDistinctNumbers(t *testing.T) {
	g, draws := tensor.NewGenerator(1), make([][]float64, 4)
	var workers sync.WaitGroup
	for i := range draws {
		workers.Go(func() {
			tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
				for range 50 {
					draws[i] = append(draws[i], tensor.ToSlice[float64](tensor.Rand(s, g, dtype.Float64, 5))...)
				}
			})
		})
	}
	workers.Wait()
	if distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(draws...)))); len(distinct) != 1000 {
		t.Errorf("%d of 1000 numbers are distinct", len(distinct))
	}
}

func TestDropoutDrawsItsMaskAgain(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		ones := tensor.Ones(s, dtype.Float64, 4, 25)
		mask := ones.Dropout(0.5, tensor.NewGenerator(1))
		for name, dropout := range map[string]func(x ten, g *tensor.Generator) ten{
			"plain":    func(x ten, g *tensor.Generator) ten { return x.Dropout(0.5, g) },
			"in place": func(x ten, g *tensor.Generator) ten { return scattered(x).DropoutInPlace(0.5, g) },
			"checkpointed": func(x ten, g *tensor.Generator) ten {
				return s.Checkpoint(func() ten { return x.Dropout(0.5, g).ReLU() })
			},
		} {
			x, g := ones.Clone().RequireGrad(), tensor.NewGenerator(1)
			y := dropout(x, g)
			tensortest.Same(t, name, y, mask, 0)
			first, err := tensor.Grad(y.Square().Sum(), []ten{x}, tensor.CreateGraph())
			tensortest.Must(t, err)
			tensortest.Must(t, first[0].Sum().Add(y.Sum()).Backward())
			tensortest.Same(t, name+", its derivatives", x.Grad(), mask.Square().MulScalar(2).Add(mask), 0)
			if drawn := g.State().Offset; drawn != 100 {
				t.Errorf("%s drew %d numbers", name, drawn)
			}
		}
		x, g := ones.Clone().RequireGrad(), tensor.NewGenerator(1)
		before := s.Stats().InUseBytes
		s.Nest(func() ten { return x.Clone().Dropout(0.5, g).Sum() })
		if held := s.Stats().InUseBytes - before; held != 8 {
			t.Errorf("the graph holds %d bytes, want just the sum", held)
		}
		tensortest.Same(t, "p = 0", x.Dropout(0, g), ones, 0)
		tensortest.Same(t, "p = 1", x.Dropout(1, g), tensor.ZerosLike(x), 0)
	})
}

func TestRandomFillCutsTheGradient(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float32, 3).RequireGrad()
		y := x.Clone()
		y.Narrow(0, 1, 2).NormalInPlace(0, 1, tensor.NewGenerator(1))
		tensortest.Must(t, y.Sum().Backward())
		if tensortest.Values(t, "the gradient", x.Grad(), []float64{1, 0, 0}, 0); y.Version() != 1 {
			t.Errorf("the version is %d", y.Version())
		}
	})
}

func TestRefusedDrawLeavesTheGenerator(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		g, x := tensor.NewGenerator(1), tensor.Ones(s, dtype.Float32, 3).RequireGrad()
		refusesAll(t, s, tensor.ErrArgument,
			func() { tensor.Rand(s, nil, dtype.Float32, 1) },
			func() { tensor.RandInt(s, g, dtype.Int64, 3, 3, 1) },
			func() { tensor.RandInt(s, g, dtype.Int64, math.MinInt64, 1, 1) },
			func() { x.Dropout(1.5, g) },
			func() { x.Dropout(math.NaN(), g) },
			func() { x.Clone().UniformInPlace(1, 0, g) },
			func() { x.Clone().NormalInPlace(0, -1, g) })
		refusesAll(t, s, tensor.ErrDType,
			func() { tensor.Randn(s, g, dtype.Int64, 1) },
			func() { tensor.RandInt(s, g, dtype.Uint8, 0, 257, 1) })
		refusesAll(t, s, tensor.ErrShape, func() { tensor.RandPerm(s, g, -1) })
		refusesAll(t, s, tensor.ErrLeaf, func() { x.DropoutInPlace(0.5, g) }, func() { x.UniformInPlace(0, 1, g) })
		if drawn := g.State().Offset; drawn != 0 {
			t.Errorf("%d numbers were drawn", drawn)
		}
	})
}
