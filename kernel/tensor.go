package kernel

import "github.com/slate/slate/internal/ir"

// Index selects along one axis of a tensor. It is a [Range] over that axis's dimension, which is
// always in bounds, or an integer [Value], which is checked: out of range, it touches no memory
// and the launch is an error.
type Index interface{ index() Value }

// Range is the index of the grid or of a loop, along one named dimension.
type Range struct{ v Value }

func (r Range) index() Value { return r.v }
func (v Value) index() Value { return v }

// Iota returns the index as an integer, to compute with.
func (r Range) Iota() Value { return r.v.apply(ir.OpCopy) }

// Shift returns the range moved by an integer that has no lanes. It may index an axis of any dimension, and is as fast
// as r. Where it is out of range there is no error: a load gives zero, as if from padding, and a write is skipped.
func (r Range) Shift(by Value) Range {
	k := r.v.k
	return Range{k.value(k.open().Shift(r.v.v, k.own(by)))}
}

// Tensor is a tensor argument of a kernel.
type Tensor struct {
	k    *Builder
	ref  int
	mask ir.Value
}

// Masked returns the tensor with its accesses skipped where mask is false.
// There a load gives zero, and an index may be out of range.
func (t Tensor) Masked(mask Value) Tensor {
	if t.mask != ir.None {
		mask = mask.And(t.k.value(t.mask))
	}
	t.mask = t.k.own(mask)
	return t
}

// Load reads the elements at one index for each axis. Half types are read as float32, and integers as int64.
func (t Tensor) Load(index ...Index) Value { return t.access(ir.OpLoad, index) }

// Store writes v, rounding it to the tensor's dtype. This puts the tensor in the kernel's write set.
func (t Tensor) Store(v Value, index ...Index) { t.access(ir.OpStore, index, t.k.own(v)) }

// AtomicAdd adds v to elements that other lanes and programs may add to as well. The tensor must
// have 32 or 64 bits. On the CPU the order of the sum is fixed; on a GPU it is not.
//
// It adds once for each index of the Tiles around it and of GridTiles, except along a range that v was reduced along.
func (t Tensor) AtomicAdd(v Value, index ...Index) { t.access(ir.OpAtomicAdd, index, t.k.own(v)) }

// AtomicMax raises to v elements that other lanes and programs may raise as well. NaN wins. The tensor must have 32 or 64 bits.
func (t Tensor) AtomicMax(v Value, index ...Index) { t.access(ir.OpAtomicMax, index, t.k.own(v)) }

func (t Tensor) access(op ir.Op, index []Index, value ...ir.Value) Value {
	b := t.k.open()
	at := make([]ir.Value, len(index))
	for axis, i := range index {
		switch i.(type) {
		case Range, Value:
			at[axis] = t.k.own(i.index())
		default:
			b.Fail("index %d is %T, but must be a Range or a Value", axis, i)
		}
	}
	return t.k.value(b.Access(op, t.ref, at, t.mask, value...))
}
