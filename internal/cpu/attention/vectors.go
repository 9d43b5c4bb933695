package attention

import (
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

// vectors runs the pointwise primitives for one worker.
type vectors struct {
	work    vec.Block
	numbers device.Ptr // a place of 8 bytes for each source that is a constant
}

func newVectors(c *bumpAllocator) vectors { return vectors{numbers: c.row()} }

// over sets the size of the blocks that apply works on.
func (v *vectors) over(rows, columns int) { v.work.Rows, v.work.N = rows, columns }

// apply runs the primitive that vec.Find gives for name and t.
func (v *vectors) apply(name string, t vec.Type, dst vec.Operand, sources ...vec.Operand) {
	v.work.Dst = dst
	copy(v.work.Src[:], sources)
	vec.Find(isa.Current(), name, t)(&v.work)
}

// constant returns x as the source with the given number, for the next primitive.
func constant[N tile.Float | int64](v *vectors, source int, x N) vec.Operand {
	o := vec.Operand{Ptr: v.numbers + device.Ptr(8*source)}
	*vec.At[N](o, 0) = x
	return o
}

func operand(m tile.Matrix) vec.Operand { return vec.Operand{Ptr: m.First, Row: m.Row, Lane: m.Column} }

// sums is the type of the sums, as the primitives name it.
func (p *problem[T]) sums() vec.Type { return vec.Type(p.DType) }
