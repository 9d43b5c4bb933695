package gemm_test

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/testenv"
)

func TestProductsOfPairsAreRightAndTheSameOnAnyNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	d, random := testenv.Must(cpu.Get()), rand.New(rand.NewPCG(7, 8))
	for set := range isa.EachSet {
		if set.Multiplier == isa.Widening {
			continue
		}
		for i, s := range [][4]int{{1, 19, 16, 16}, {1, 70, 65, 2101}, {1, 200, 97, 65}, {1, 33, 300, 1000}, {7, 40, 50, 31}, {2, 33, 33, 1200}} {
			for orders := range 4 {
				if testing.Short() && orders != i%4 {
					continue
				}
				p := devicetest.Product{In: dtype.BFloat16, Batch: s[0], M: s[1], N: s[2], K: s[3]}
				p.ColumnMajor = [3]bool{orders&1 != 0, orders&2 != 0, random.IntN(4) == 0}
				p.Vary(random)
				t.Run(set.String()+"/"+p.String(), func(t *testing.T) { checkOnThreads(t, d, p) })
			}
		}
	}
}

// whileSplitting runs a test with the set that splits float32, if the processor has it.
func whileSplitting(t *testing.T, test func(t *testing.T)) {
	for range isa.EachSet {
		if tile.PairsFor(dtype.Float32) != nil {
			test(t)
			return
		}
	}
	t.Log("this processor does not split float32")
}

func TestSplitProductsAreRightAndTheSameOnAnyNumberOfThreads(t *testing.T) {
	whileSplitting(t, checkSplitProducts)
}

func checkSplitProducts(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	testenv.Unhurried(t)
	d, random := testenv.Must(cpu.Get()), rand.New(rand.NewPCG(11, 12))
	for i, s := range [][4]int{{2, 256, 513, 64}, {1, 530, 256, 201}, {1, 360, 370, 705}, {1, 512, 258, 1401}} {
		for _, orders := range []int{i, 3 - i} {
			p := devicetest.Product{In: dtype.Float32, Batch: s[0], M: s[1], N: s[2], K: s[3]}
			p.ColumnMajor = [3]bool{orders&1 != 0, orders&2 != 0, random.IntN(4) == 0}
			p.Vary(random)
			t.Run(p.String(), func(t *testing.T) { checkOnThreads(t, d, p) })
		}
	}
}
