package fusion

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// Form is a launch without its memory and its scalars. It does not change, and equal launches share one.
type Form struct {
	*traits
	Program *ir.Program     // specialised
	Layouts []layout.Layout // one for each tensor
	Sizes   []int           // one for each dimension

	id uint64
	// rowsInOrder means that the lanes of every tensor are neighbours, or all one element.
	rowsInOrder bool
}

// traits are what fusion needs to know of a program, whatever its launch.
type traits struct {
	id uint64
	// pure means that every stored element is an expression over loads and folds, so it can be computed anywhere.
	pure bool
	// open means that the loads can be replaced by expressions, without changing the order of a sum along the lanes.
	open       bool
	adds       bool       // to memory, in an order that another program would not keep
	sums       bool       // it adds up lanes
	lane       int        // the one dimension that is cut into tiles, or -1
	stores     []ir.Value // of a pure program: the one store to each tensor, or None
	overwrites []bool     // for each tensor: see ir.Program.Overwrites
	arithmetic int        // roughly, in additions, for each element
}

var lastID atomic.Uint64

var forms cache[*Form]

// FormOf returns the form of a launch of p on views with these layouts.
func FormOf(p *ir.Program, layouts []layout.Layout) *Form {
	t := traitsOf(p)
	key := binary.AppendUvarint(make([]byte, 0, 256), t.id)
	for i := range layouts {
		l := &layouts[i]
		key = binary.AppendUvarint(key, uint64(l.Offset))
		for d, size := range l.Shape() {
			key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(size)), uint64(l.Strides[d]))
		}
	}
	return forms.get(key, func() *Form {
		f := &Form{traits: t, Program: p, Layouts: slices.Clone(layouts), Sizes: make([]int, len(p.Dims)), id: lastID.Add(1), rowsInOrder: true}
		for i, tensor := range p.Tensors {
			for axis, dim := range tensor.Dims {
				f.Sizes[dim] = layouts[i].Sizes[axis]
				f.rowsInOrder = f.rowsInOrder && (dim != t.lane || f.Sizes[dim] == 1 || layouts[i].Strides[axis] <= 1)
			}
		}
		return f
	})
}

// Inlinable reports whether the launch can become part of a kernel that reads its results.
func (f *Form) Inlinable() bool { return f.pure && (!f.sums || f.rowsInOrder) && !f.empty() }

// Absorbs reports whether launches whose results it reads can become part of it.
func (f *Form) Absorbs() bool { return !f.adds && f.replaceable() }

func (f *Form) replaceable() bool { return f.open && (!f.sums || f.rowsInOrder) && !f.empty() }

// Overwrites reports whether the launch leaves nothing of what a tensor held, and reads none of it.
func (f *Form) Overwrites(tensor int) bool { return f.overwrites[tensor] && !f.empty() }

// Arithmetic returns about how many additions the work on one element is worth.
func (f *Form) Arithmetic() int { return f.arithmetic }

func (f *Form) empty() bool { return slices.Contains(f.Sizes, 0) }

func traitsOf(p *ir.Program) *traits {
	return ir.Cached(&p.Compiled, func() *traits {
		t := &traits{id: lastID.Add(1), open: len(p.Dims) <= maxDims && !p.Tiled, lane: -1}
		for i, tensor := range p.Tensors {
			t.stores, t.overwrites = append(t.stores, ir.None), append(t.overwrites, p.Overwrites(i))
			t.adds = t.adds || tensor.Added
			t.open = t.open && len(slices.Compact(slices.Sorted(slices.Values(tensor.Dims)))) == len(tensor.Dims)
		}
		t.pure = !p.Checked && !t.adds
		for v := range p.Instrs {
			t.note(p, ir.Value(v))
		}
		t.pure = t.pure && t.open && len(p.Dims) < maxDims && !slices.Contains(p.Grid, t.lane)
		return t
	})
}

func (t *traits) note(p *ir.Program, v ir.Value) {
	in := p.At(v)
	t.arithmetic += weight(in)
	t.sums = t.sums || in.Op.CrossesLanes()
	switch in.Op {
	case ir.OpTiles:
		t.open, t.lane = t.open && (t.lane < 0 || t.lane == in.Ref), in.Ref
	case ir.OpLoad:
		t.pure = t.pure && in.Mask == ir.None && t.stores[in.Ref] == ir.None
	case ir.OpStore:
		t.pure = t.pure && in.Mask == ir.None && t.stores[in.Ref] == ir.None && p.OwnsElement(in)
		t.stores[in.Ref] = v
	case ir.OpLoop, ir.OpVar, ir.OpArgMax, ir.OpArgMin, ir.OpTileSum, ir.OpTileMax, ir.OpTileMin, ir.OpCumSum:
		t.pure = false
	}
}

func weight(in *ir.Instr) int {
	switch {
	case !in.Lanes() || in.Op <= ir.OpCopy:
		return 0
	case in.Op == ir.OpRandom || in.Op == ir.OpPow || in.Op == ir.OpAtan2 || in.Op == ir.OpMod:
		return 16
	case in.Op.NeedsFloat():
		return 6
	}
	return 1
}

func (f *Form) storesLanes(store ir.Value) bool {
	return store != ir.None && f.Program.At(store).Lanes()
}
