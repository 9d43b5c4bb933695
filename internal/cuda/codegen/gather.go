package codegen

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/ir"
)

// A load at computed indices is made and checked lane by lane, which takes some twenty instructions. Three forms of index, with
// which a kernel reads data that is coded in blocks, need less: the number of a lane's block, its place there, and a few bits of a code.

// constantOperand returns the first operand of v and the constant that is its second, if v is that op on integers.
func (e *emitter) constantOperand(v ir.Value, op ir.Op) (operand ir.Value, constant int64, ok bool) {
	in := e.p.At(v)
	if in.Op != op || in.Type != ir.Int || e.p.At(in.Args[1]).Op != ir.OpConst {
		return ir.None, 0, false
	}
	return in.Args[0], e.p.At(in.Args[1]).Number.Int, true
}

func (e *emitter) isIota(v ir.Value) bool {
	return e.p.At(v).Op == ir.OpCopy && e.p.At(e.p.At(v).Args[0]).Op == ir.OpTiles
}

// level reports whether the lanes of a vector all have one value of v.
func (e *emitter) level(v ir.Value) bool {
	x, bits, ok := e.constantOperand(v, ir.OpShiftRight)
	return !e.p.At(v).Lanes() || ok && e.isIota(x) && bits >= 0 && bits < 32 && 1<<bits >= int64(e.dims[e.run.dim].vector)
}

// rising reports whether v counts up by one through the lanes of a vector.
func (e *emitter) rising(v ir.Value) bool {
	x, mask, ok := e.constantOperand(v, ir.OpAnd)
	return ok && e.isIota(x) && (mask+1)%int64(e.dims[e.run.dim].vector) == 0
}

// gather makes a scattered load.
func (e *emitter) gather(v ir.Value) {
	in, name := e.p.At(v), variable(v)
	element, vector := elementTypes[e.p.Tensors[in.Ref].DType], int(e.dims[e.run.dim].vector)
	// In a run of their own, the loads of all the lanes are in flight together.
	e.endRun()
	defer e.endRun()
	varying := slices.DeleteFunc(slices.Collect(in.Operands), e.level)
	if axis := len(in.Index) - 1; vector > 1 && len(varying) == 1 && axis >= 0 && varying[0] == in.Index[axis] && e.rising(varying[0]) {
		e.line("Loaded<%s, %s> %s;", element, e.tileType(e.run.dim), name)
		e.eachLane("if (e %% %[1]d == 0) %[2]s.vectors[e / %[1]d] = load_neighbours<%[1]d>(%[3]s, %[4]s, %[5]s, %[6]s, %[7]s.end - %[8]s, check, %[9]s, %[10]d, %[11]d, %[8]s);",
			vector, name, all(e.hasLane(), e.allowed(v, "", e.laneIndex(), axis)), e.address(in, e.laneIndex()), e.stride(in.Ref, axis),
			e.use(varying[0]), e.tile(e.run.dim), e.laneIndex(), e.size(e.p.Tensors[in.Ref].Dims[axis]), v, axis)
		e.needs["gather"], e.names[v] = true, name+"[e]"
		return
	}
	e.names[v] = "widen(" + name + "[e])"
	checked := fmt.Sprintf("%s ? *(%s) : %s()", e.allowedLane(v), e.address(in, e.laneIndex()), element)
	if len(varying) == 0 {
		checked = fmt.Sprintf("e %% %d ? %s[e - e %% %[1]d] : %[3]s", vector, name, checked)
	}
	most, small := int64(0), len(in.Index) == 1 && in.Mask == ir.None
	if small {
		_, most, small = e.constantOperand(in.Index[0], ir.OpAnd)
	}
	if !small || most < 0 {
		e.laneArray(element, name, checked)
		return
	}
	e.line("%s %s[%s::N];", element, name, e.tileType(e.run.dim))
	e.open("if (%dull < %s && %s == 1)", most, e.size(e.p.Tensors[in.Ref].Dims[0]), e.stride(in.Ref, 0))
	e.eachLane("%s[e] = %s[%s];", name, e.base(in.Ref), e.index(in.Index[0]))
	e.endRun()
	e.close()
	e.open("else")
	e.eachLane("%s[e] = %s;", name, checked)
	e.endRun()
	e.close()
}
