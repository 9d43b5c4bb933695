package cuda

import (
	"cmp"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/layout"
)

func TestSortKeepsTheContract(t *testing.T) { devicetest.Sort(t, firstGPU(t)) }

func TestSortIsStableOverAVocabulary(t *testing.T) {
	const rows, n = 2, 128256
	d := firstGPU(t)
	q, values := queueOn(t, d), noise(2, rows*n)
	in := device.View{Base: bufferOn(t, d, rows*n), DType: dtype.Uint8, Layout: layout.RowMajor(rows, n)}
	succeed(t, q.Upload(in.Base, values))
	for _, k := range []int{1, 50, 3000, n} {
		indices := device.View{Base: bufferOn(t, d, 8*rows*k), DType: dtype.Int64, Layout: layout.RowMajor(rows, k)}
		succeed(t, q.Sort(&device.Sort{In: in, Indices: indices, Descending: true}))
		got := make([]byte, 8*rows*k)
		succeed(t, q.Download(got, indices.Base))
		var want []byte
		for row := range slices.Chunk(values, n) {
			columns := make([]int64, n)
			for i := range columns {
				columns[i] = int64(i)
			}
			slices.SortStableFunc(columns, func(i, j int64) int { return cmp.Compare(row[j], row[i]) })
			want, _ = binary.Append(want, binary.LittleEndian, columns[:k])
		}
		if !slices.Equal(got, want) {
			t.Errorf("the first %d columns are wrong", k)
		}
	}
}
