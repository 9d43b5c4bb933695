package interp

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/ir"
)

// access runs the current lane of a load, a store or an atomic write.
func (m *machine) access(v ir.Value, in *ir.Instr) ir.Number {
	view := &m.Args[in.Ref]
	outside := func(axis int) bool { return uint64(m.at(in.Index[axis]).Int) >= uint64(view.Sizes[axis]) }
	skipped := in.Mask != ir.None && m.at(in.Mask).Int == 0
	for axis, w := range in.Index {
		skipped = skipped || m.Program.At(w).Op == ir.OpShift && outside(axis)
	}
	if skipped {
		return ir.Number{}
	}
	position := view.Offset
	for axis, w := range in.Index {
		index := m.at(w).Int
		if outside(axis) {
			m.fault(device.Fault{Launch: m.ID, Access: v, Axis: axis, Index: index}, in)
			skipped = true
		}
		position += int(index) * view.Strides[axis]
	}
	if skipped {
		return ir.Number{}
	}
	address := view.Base + device.Ptr(position*view.DType.Size())
	if m.Program.Tensors[in.Ref].Written() {
		m.touch(address, in)
	}
	if in.Op == ir.OpLoad {
		return Decode(address, view.DType)
	}
	x := *m.at(in.Args[0])
	switch old := Decode(address, view.DType); in.Op {
	case ir.OpAtomicAdd:
		x = ir.Number{Float: old.Float + x.Float, Int: old.Int + x.Int}
	case ir.OpAtomicMax:
		x = cast(x, ir.TypeOf(view.DType), view.DType)
		x = ir.Number{Float: max(old.Float, x.Float), Int: max(old.Int, x.Int)}
	}
	Encode(address, view.DType, x)
	return ir.Number{}
}

// lanesFor returns the indices of a range for which the current lane of in acts.
// An access with no lanes along the range is made on behalf of all of them.
func (m *machine) lanesFor(in *ir.Instr, r ir.Value) (first, end int64) {
	if in.Shape.Has(r) {
		return m.index(r), m.index(r) + 1
	}
	return m.tiles[r].start, m.tiles[r].start + int64(m.tiles[r].lanes)
}

// actors calls visit with each position in the grid, and in a Tiles loop or None, for which the current lane of in acts.
func (m *machine) actors(in *ir.Instr, loop ir.Value, visit func(program, lane int64)) {
	var from func(i int, program int64)
	from = func(i int, program int64) {
		if i == len(m.gridTiles) {
			lane, end := int64(0), int64(1)
			if loop != ir.None {
				lane, end = m.lanesFor(in, loop)
			}
			for ; lane < end; lane++ {
				visit(program, lane)
			}
			return
		}
		dim := m.Program.Grid[i]
		at, end := m.position[dim], m.position[dim]+1
		if r := m.gridTiles[i]; r != ir.None {
			at, end = m.lanesFor(in, r)
		}
		for ; at < end; at++ {
			from(i+1, program*int64(m.Sizes[dim])+at)
		}
	}
	from(0, 0)
}

func (m *machine) fault(f device.Fault, in *ir.Instr) {
	m.actors(in, m.Program.TilesAround(in.Parent), func(program, lane int64) {
		f.Program, f.Lane = program, lane
		m.faults = append(m.faults, f)
	})
}

// Decode reads the element of type d at an address of the host, as a load does.
func Decode(address device.Ptr, d dtype.DType) ir.Number {
	p := address.Host()
	switch d {
	case dtype.Float64:
		return ir.Number{Float: *(*float64)(p)}
	case dtype.Float32:
		return ir.Number{Float: float64(*(*float32)(p))}
	case dtype.BFloat16:
		return ir.Number{Float: float64(half.FromBFloat16(*(*uint16)(p)))}
	case dtype.Float16:
		return ir.Number{Float: float64(half.FromFloat16(*(*uint16)(p)))}
	case dtype.Int64:
		return ir.Number{Int: *(*int64)(p)}
	case dtype.Int32:
		return ir.Number{Int: int64(*(*int32)(p))}
	case dtype.Uint8:
		return ir.Number{Int: int64(*(*uint8)(p))}
	}
	return truth(*(*uint8)(p) != 0)
}

// Encode writes x to the element of type d at an address of the host, as a store does.
func Encode(address device.Ptr, d dtype.DType, x ir.Number) {
	p := address.Host()
	switch d {
	case dtype.Float64:
		*(*float64)(p) = x.Float
	case dtype.Float32:
		*(*float32)(p) = float32(x.Float)
	case dtype.BFloat16:
		*(*uint16)(p) = half.ToBFloat16(float32(x.Float))
	case dtype.Float16:
		*(*uint16)(p) = half.ToFloat16(float32(x.Float))
	case dtype.Int64:
		*(*int64)(p) = x.Int
	case dtype.Int32:
		*(*int32)(p) = int32(x.Int)
	default:
		*(*uint8)(p) = uint8(x.Int)
	}
}
