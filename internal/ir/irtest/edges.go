package irtest

import (
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

var (
	edgeFloats = []float64{
		0, math.Copysign(0, -1), 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, 0.1, 1e-5, -1e-5, 1e-20, 1e-40, -1e-40, 17.25, -17.25, 87, -87, 89, -100, -110,
		300, 1.00390625, 65520, 3e9, -3e9, 1e19, -1e19, 3e38, math.Inf(1), math.Inf(-1), math.NaN(),
	}
	edgeInts = []int64{0, 1, -1, 2, -2, 7, -7, 63, 64, 255, 256, 1<<24 + 1, 1 << 31, -1 << 31, 1<<53 + 1, math.MaxInt64, math.MinInt64}

	allDTypes = []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16, dtype.Float16, dtype.Int64, dtype.Int32, dtype.Uint8, dtype.Bool}
)

// Edges returns cases that put zeros, infinities, NaN, subnormals and
// the extreme integers through every pointwise op, cast and fold, and an index past its end.
func Edges() []*Case {
	var cases []*Case
	for _, d := range []dtype.DType{dtype.Float32, dtype.Float64, dtype.Int64} {
		cases = append(cases, edgeOps(d, ir.OpNeg, ir.OpFloor), edgeOps(d, ir.OpAdd, ir.OpXor), edgeFolds(d, 37), edgeFolds(d, 0))
	}
	for _, d := range allDTypes {
		cases = append(cases, edgeCasts(d))
	}
	return append(cases, overrun())
}

// overrun uses the index of a pass, as it is, along a shorter dimension.
func overrun() *Case {
	c := new(Case)
	c.define("overrun", func(b *ir.Builder) {
		long, short := b.Tensor("long", "n"), b.Tensor("short", "m")
		for _, size := range []int{40, 19} {
			c.add(packed(dtype.Float32, size), func(i int) ir.Number { return ir.Number{Float: float64(size + i)} })
		}
		b.Loop(ir.OpTiles, "n", func(i ir.Value) {
			index := []ir.Value{b.Apply(ir.OpCopy, i)}
			b.Access(ir.OpStore, long, []ir.Value{i}, ir.None, b.Access(ir.OpLoad, short, index, ir.None))
			b.Access(ir.OpStore, short, index, ir.None, b.Literal(1))
		})
	})
	return c
}

func edges(d dtype.DType) []ir.Number {
	var numbers []ir.Number
	if d.IsFloat() {
		for _, x := range edgeFloats {
			numbers = append(numbers, ir.Number{Float: x})
		}
		return numbers
	}
	for _, n := range edgeInts {
		numbers = append(numbers, ir.Number{Int: n})
	}
	return numbers
}

func packed(d dtype.DType, shape ...int) device.View {
	return device.View{DType: d, Layout: layout.RowMajor(shape...)}
}

// result stores v in a new tensor.
func (c *Case) result(b *ir.Builder, name string, view device.View, v ir.Value, dims []string, index ...ir.Value) *argument {
	c.add(view, func(int) ir.Number { return ir.Number{} })
	b.Access(ir.OpStore, b.Tensor(name, dims...), index, ir.None, v)
	return &c.args[len(c.args)-1]
}

// edgeOps applies the ops from first to last to every pair of edge values.
func edgeOps(d dtype.DType, first, last ir.Op) *Case {
	c, values := new(Case), edges(d)
	n, dims := len(values), []string{"n"}
	c.define(fmt.Sprintf("edges of %s to %s in %s", first, last, d), func(b *ir.Builder) {
		x, y := b.Tensor("x", dims...), b.Tensor("y", dims...)
		c.add(packed(d, n*n), func(i int) ir.Number { return values[i%n] })
		c.add(packed(d, n*n), func(i int) ir.Number { return values[i/n] })
		b.Loop(ir.OpTiles, "n", func(i ir.Value) {
			args := []ir.Value{b.Access(ir.OpLoad, x, []ir.Value{i}, ir.None), b.Access(ir.OpLoad, y, []ir.Value{i}, ir.None)}
			if first < ir.OpAdd {
				args = args[:1]
			}
			for op := first; op <= last; op++ {
				if d.IsFloat() && op >= ir.OpShiftLeft || !d.IsFloat() && op.NeedsFloat() {
					continue
				}
				out := d
				if op.IsComparison() {
					out = dtype.Bool
				}
				arg := c.result(b, op.String(), packed(out, n*n), b.Apply(op, slices.Clone(args)...), dims, i)
				if op.NeedsFloat() && op != ir.OpFloor || op == ir.OpDiv {
					// A result too small to be a normal number may be given as zero.
					arg.relative, arg.absolute = 4*epsilon(d), map[dtype.DType]float64{dtype.Float32: 0x1p-126, dtype.Float64: 0x1p-1022}[d]
				}
				if (op == ir.OpPow || op == ir.OpSin || op == ir.OpCos) && d == dtype.Float64 {
					arg.relative = 1e-12 // Go's own functions are no better for large arguments
				}
			}
		})
	})
	return c
}

func edgeCasts(from dtype.DType) *Case {
	c, values := new(Case), edges(from)
	dims := []string{"n"}
	c.define(fmt.Sprintf("casts of %s", from), func(b *ir.Builder) {
		x := b.Tensor("x", dims...)
		c.add(packed(from, len(values)), func(i int) ir.Number { return values[i] })
		b.Loop(ir.OpTiles, "n", func(i ir.Value) {
			v := b.Access(ir.OpLoad, x, []ir.Value{i}, ir.None)
			for _, to := range allDTypes {
				cast := b.Cast(v, ir.Instr{DType: to})
				c.result(b, to.String(), packed(to, len(values)), cast, dims, i)
				c.result(b, to.String()+" and back", packed(from, len(values)), b.Cast(cast, ir.Instr{DType: from}), dims, i)
				c.result(b, to.String()+" widened", packed(ir.TypeOf(to).DType(), len(values)), cast, dims, i)
			}
		})
	})
	return c
}

// edgeFolds reduces rows that hold one edge value: everywhere, or twice among small whole numbers.
func edgeFolds(d dtype.DType, width int) *Case {
	c, values := new(Case), edges(d)
	rows := 2 * len(values)
	c.define(fmt.Sprintf("folds of %d edges in %s", width, d), func(b *ir.Builder) {
		x := b.Tensor("x", "rows", "cols")
		c.add(packed(d, rows, width), func(i int) ir.Number {
			if row, col := i/width, i%width; row%2 == 0 || col == row%width || col == (row+20)%width {
				return values[row/2]
			}
			return ir.Number{Float: float64(i%5 + 1), Int: int64(i%5 + 1)}
		})
		r := b.Grid("rows")
		folds := map[ir.Op]ir.Value{}
		b.Loop(ir.OpTiles, "cols", func(i ir.Value) {
			v := b.Access(ir.OpLoad, x, []ir.Value{r, i}, ir.None)
			for op := ir.OpSum; op <= ir.OpArgMin; op++ {
				folds[op] = b.Apply(op, v)
			}
		})
		for op := ir.OpSum; op <= ir.OpArgMin; op++ {
			out := d
			if op >= ir.OpArgMax {
				out = dtype.Int64
			}
			if arg := c.result(b, op.String(), packed(out, rows), folds[op], []string{"rows"}, r); op == ir.OpSum {
				arg.relative, arg.absolute = 16*epsilon(d), 1024*epsilon(d)
			}
		}
	})
	return c
}
