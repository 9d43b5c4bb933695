package devicetest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Sort checks Queue.Sort on every type, in both directions, on rows with many ties.
func Sort(t *testing.T, d device.Device) {
	shapes := [][3]int{{1, 1, 1}, {3, 7, 7}, {70, 33, 5}, {2, 1000, 1000}, {2, 5000, 20}, {1, 300, 1}, {0, 4, 2}, {2, 4, 0}, {2, 0, 0}}
	for element := dtype.Float64; element.Valid(); element++ {
		for _, shape := range shapes {
			for _, descending := range []bool{false, true} {
				t.Run(fmt.Sprintf("%v%v,descending=%v", element, shape, descending), func(t *testing.T) {
					checkSort(newFixture(t, d), element, shape[0], shape[1], shape[2], descending)
				})
			}
		}
	}
}

func checkSort(f *fixture, t dtype.DType, rows, n, k int, descending bool) {
	special := []float64{0, math.MinInt32, math.MaxInt32, 1 << 40, -1 << 40}
	if t.IsFloat() {
		special = []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(), math.Copysign(math.NaN(), -1), 1e-7}
	}
	shifted := func(columns int) layout.Layout {
		return layout.RowMajor(rows+1, columns).Slice(0, 1, rows+1, 1)
	}
	in := f.array(t, shifted(n), func(int) float64 {
		if f.random.IntN(16) == 0 {
			return special[f.random.IntN(len(special))]
		}
		return float64(f.random.IntN(n+1)-n/2) / 3
	})
	indices := f.array(dtype.Int64, shifted(k), func(int) float64 { return -1 })
	f.must(f.Sort(&device.Sort{In: in.View, Indices: indices.View, Descending: descending}))

	var want []float64
	for r := range rows {
		values, columns := row(in.values, r, n), make([]float64, n)
		for i := range columns {
			columns[i] = float64(i)
		}
		slices.SortStableFunc(columns, func(i, j float64) int {
			if descending {
				i, j = j, i
			}
			// Compare puts NaN first, so negating the values and the order puts it last.
			return cmp.Compare(-values[int(j)], -values[int(i)])
		})
		want = append(want, columns[:k]...)
	}
	f.compare("Indices", f.download(indices), want, func(int) float64 { return 0 })
}
