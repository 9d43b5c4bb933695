package irtest

import (
	"bytes"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// FarOffsets checks positions past 2³¹, reached by a stride of the grid, a stride of
// the lanes and a computed index. It allocates 2 GiB on d, and touches a few pages.
func FarOffsets(t *testing.T, d device.Device) {
	t.Helper()
	const rows, cols, stride = 3, 40, 1<<30 + 64
	const size = (rows-1)*stride + 4*cols
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	generic, err := ir.Build("far", func(b *ir.Builder) {
		x, all := b.Tensor("x", "a", "b"), b.Tensor("all", "n")
		y := b.Tensor("y", "a", "b")
		steps := []ir.Value{b.Scalar(ir.Scalar{Name: "a", Int: true}), b.Scalar(ir.Scalar{Name: "b", Int: true})}
		i := b.Grid("a")
		b.Loop(ir.OpTiles, "b", func(j ir.Value) {
			at := b.Apply(ir.OpAdd, b.Apply(ir.OpMul, i, steps[0]), b.Apply(ir.OpMul, j, steps[1]))
			sum := b.Apply(ir.OpAdd, b.Access(ir.OpLoad, x, []ir.Value{i, j}, ir.None), b.Access(ir.OpLoad, all, []ir.Value{at}, ir.None))
			b.Access(ir.OpStore, y, []ir.Value{i, j}, ir.None, sum)
		})
	})
	must(err)
	p, err := generic.Specialize([]dtype.DType{dtype.Uint8, dtype.Uint8, dtype.Uint8}, make([]ir.Number, 2))
	must(err)
	base, err := d.Alloc(size)
	must(err)
	defer d.Free(base, size)
	q, err := d.Open(d)
	must(err)
	defer q.Close()

	matrix := layout.RowMajor(rows, cols)
	matrix.Strides[0] = stride
	for pass, l := range []layout.Layout{matrix, matrix.Transpose(0, 1)} {
		var want [rows][2 * cols]byte
		for r := range want {
			for c := range cols {
				want[r][c] = byte(r*cols + c + pass)
			}
			must(q.Upload(base+device.Ptr(r*stride), want[r][:]))
		}
		x := device.View{Base: base, DType: dtype.Uint8, Layout: l}
		y, all := x, packed(dtype.Uint8, size)
		y.Offset, all.Base = cols, base
		must(q.Launch(&device.Launch{
			Program: p, Args: []device.View{x, all, y}, Sizes: []int{l.Sizes[0], l.Sizes[1], size},
			Scalars: []ir.Number{{Int: int64(l.Strides[0])}, {Int: int64(l.Strides[1])}}, ID: int64(pass + 1),
		}))
		for r := range want {
			for c := range cols {
				want[r][cols+c] = 2 * want[r][c]
			}
			got := make([]byte, 2*cols)
			must(q.Download(got, base+device.Ptr(r*stride)))
			if !bytes.Equal(got, want[r][:]) {
				t.Errorf("strides %v: row %d is %v, want %v", l.Strides[:2], r, got, want[r])
			}
		}
	}
}
