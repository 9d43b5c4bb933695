package layout

import (
	"math"
	"testing"
)

func TestAllBelowFindsAStrayAnywhere(t *testing.T) {
	const size = 5
	indices := []int64{0, 4, 1, 3, 2, 4, 0}
	if !AllBelow(indices, size) || !AllBelow(indices[:0], 0) || AllBelow(indices[:1], 0) {
		t.Error("wrong about indices in range, or a size of 0")
	}
	for i, sound := range indices {
		for _, indices[i] = range []int64{-1, size, math.MinInt64, math.MaxInt64} {
			if AllBelow(indices, size) {
				t.Errorf("%v passed as below %d", indices, size)
			}
		}
		indices[i] = sound
	}
}
