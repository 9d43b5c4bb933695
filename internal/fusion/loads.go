package fusion

import (
	"slices"

	"github.com/slate/slate/internal/ir"
)

// planLoads is for a root that is more than an expression, such as one that carries a variable from tile to
// tile. It keeps the root's instructions and dimensions, and replaces each load of a value that is not in memory.
func (t *tracer) planLoads() *Plan {
	root := &t.Ops[0]
	p := root.Form.Program
	if first := t.unready(t.updated()); first != nil {
		return &Plan{First: first}
	}
	t.fixed, t.sizes = true, root.Form.Sizes
	if len(t.sizes) == 0 {
		return nil
	}
	var own point
	for d := range t.sizes {
		own[d].strides[d] = 1
	}
	replacements := make([]*term, len(p.Tensors))
	var beside *term // the companion
	if !t.settle(func() {
		for i, o := range root.Operands {
			if replacements[i] = nil; o.Out != None || o.In == None || !p.Tensors[i].Loaded {
				continue
			}
			x := t.element(o.In, own.address(&root.Form.Layouts[i], p.Tensors[i].Dims))
			if t.isLeaf(o.In) {
				continue
			}
			if replacements[i] = x; !checksIndices(p, i, x) {
				t.refuse(o.In)
			}
		}
		if v := t.companion(); v != None {
			store := t.lastWholeStore()
			if store == ir.None {
				panic(restart{giveUp: true})
			}
			ref := p.At(store).Ref
			beside = t.accompany(v, own.address(&root.Form.Layouts[ref], p.Tensors[ref].Dims))
		}
	}) {
		return nil
	}
	leaves, inner := t.reached()
	first := t.unready(leaves)
	var kept []int
	if first == nil && inner != nil {
		kept, _ = t.cut(leaves, inner, func(v int) bool { return t.Values[v].is(Live) })
		kept = slices.DeleteFunc(kept, func(v int) bool { return t.Values[v].is(Companion) })
		if slices.ContainsFunc(kept, func(v int) bool { return !t.loadedOnce(v) }) {
			first = kept
		}
	}
	switch {
	case first != nil:
		return &Plan{First: first}
	case inner == nil:
		return t.planAlone()
	}
	return t.emitAround(replacements, kept, beside)
}

// loadedOnce reports whether the root itself loads each element of v exactly once, and so can store it there.
func (t *tracer) loadedOnce(v int) bool {
	root, loads := &t.Ops[0], 0
	p := root.Form.Program
	for i := range p.Instrs {
		if in := &p.Instrs[i]; in.Op == ir.OpLoad && root.Operands[in.Ref].In == v {
			if loads++; in.Mask != ir.None || !p.OwnsElement(in) || !root.Form.Layouts[in.Ref].Covers(t.Values[v].Length) {
				return false
			}
		}
	}
	return loads == 1 && len(t.elements[v]) == 1 && !p.Checked
}

// checksIndices reports whether x, in place of the loads of a tensor, would find each computed index that is out of range.
func checksIndices(p *ir.Program, tensor int, x *term) bool {
	for _, in := range p.Instrs {
		for axis, index := range in.Index {
			if in.Ref == tensor && !p.InRange(index) && !x.loadsAlong(p.Tensors[tensor].Dims[axis], map[*term]bool{}) {
				return false
			}
		}
	}
	return true
}

func (x *term) loadsAlong(dim int, seen map[*term]bool) bool {
	if seen[x] {
		return false
	}
	seen[x] = true
	return x.Op == ir.OpLoad && x.address.strides[dim] != 0 || slices.ContainsFunc(x.args, func(arg *term) bool { return arg.loadsAlong(dim, seen) })
}

// emitAround copies the root, with the given terms in place of the loads of some tensors.
// Those that are of the kept values it also stores, after the other loads of their loop, and so it does the companion, unless that is nil.
func (t *tracer) emitAround(replacements []*term, kept []int, companion *term) *Plan {
	root := &t.Ops[0]
	p := root.Form.Program
	e := t.newEmitter(p.Name)
	e.asm.Dims = p.Dims
	moved := make([]ir.Value, len(p.Instrs))
	beside := t.lastWholeStore()
	follow := func(values []ir.Value) (to []ir.Value) {
		for _, v := range values {
			to = append(to, moved[v])
		}
		return to
	}
	var copyBody func(body []ir.Value)
	copyBody = func(body []ir.Value) {
		var stores []ir.Instr
		for _, v := range body {
			in := *p.At(v)
			if in.Args, in.Index = follow(in.Args), follow(in.Index); in.Mask != ir.None {
				in.Mask = moved[in.Mask]
			}
			switch {
			case in.Op == ir.OpScalar:
				in.Ref = e.declare(Scalar{Ref: in.Ref}, in.Type == ir.Int)
			case in.Op == ir.OpTiles && t.Exact && root.Form.sums:
				in.TiledLike = p
			case in.Op.IsAccess():
				tensor, o := &p.Tensors[in.Ref], root.Operands[in.Ref]
				if e.name = tensor.Name; replacements[in.Ref] != nil {
					if e.kept = nil; slices.Contains(kept, o.In) {
						e.kept = &keptTensor{t.elements[o.In][0].address, &root.Form.Layouts[in.Ref], tensor.Dims}
					}
					if moved[v] = e.replace(&in, tensor.Dims, replacements[in.Ref]); e.kept != nil {
						ref := e.tensor(o.In, &root.Form.Layouts[in.Ref], tensor.Dims)
						stores = append(stores, ir.Instr{Op: ir.OpStore, Ref: ref, Index: in.Index, Args: []ir.Value{moved[v]}, Mask: ir.None})
					}
					continue
				}
				if companion != nil && v == beside {
					e.kept, e.name = nil, "t"
					element := e.emitAt(&in, tensor.Dims, companion)
					ref := e.tensor(t.companion(), &root.Form.Layouts[in.Ref], tensor.Dims)
					stores, e.name = append(stores, ir.Instr{Op: ir.OpStore, Ref: ref, Index: in.Index, Args: []ir.Value{element}, Mask: ir.None}), tensor.Name
				}
				value := o.Out
				if value == None {
					value = o.In
				}
				in.Ref = e.tensor(value, &root.Form.Layouts[in.Ref], tensor.Dims)
			}
			if moved[v] = e.asm.Add(in); in.Op.IsLoop() {
				e.asm.Within(moved[v], func() { copyBody(p.At(v).Body) })
			}
		}
		for _, store := range stores {
			e.asm.Add(store)
		}
	}
	copyBody(p.Body)
	return e.finish()
}

// emitAt emits x at the indices of an access, and under its mask.
func (e *emitter) emitAt(access *ir.Instr, dims []int, x *term) ir.Value {
	for axis, dim := range dims {
		e.indices[dim] = access.Index[axis]
	}
	clear(e.values)
	e.mask = access.Mask
	return e.emit(x)
}

// replace emits x in place of a load.
func (e *emitter) replace(load *ir.Instr, dims []int, x *term) ir.Value {
	v := e.emitAt(load, dims, x)
	if load.Mask != ir.None {
		zero := e.asm.Add(ir.Instr{Op: ir.OpConst, Type: load.Type, Mask: ir.None})
		v = e.asm.Add(ir.Instr{Op: ir.OpWhere, Type: load.Type, Args: []ir.Value{load.Mask, v, zero}, Mask: ir.None})
	}
	// The root's own instructions expect lanes wherever the load had them.
	return e.asm.Add(ir.Instr{Op: ir.OpCopy, Type: load.Type, Shape: load.Shape, Args: []ir.Value{v}, Mask: ir.None})
}
