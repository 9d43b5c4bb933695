package codegen

import (
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/internal/ir"
)

// maxPrivateRows bounds the registers that go to sums of whole rows.
const maxPrivateRows = 4

// choosePrivate picks the atomic adds for which all programs would queue at the same elements.
// Each thread sums those in registers, over many programs, and each block adds its total once.
func (pl *plan) choosePrivate() {
	// Programs that loop over tiles are long: one add from each costs less than fixing each block's share.
	long := slices.ContainsFunc(infoOf(pl.p).tiled, func(dim int) bool { return !pl.dims[dim].single })
	rows := 0
	for v := range pl.p.Instrs {
		in := &pl.p.Instrs[v]
		if in.Op != ir.OpAtomicAdd || !sameForAllPrograms(pl.p, in) {
			continue
		}
		switch axis := rowAxis(pl.p, in); {
		case !slices.ContainsFunc(in.Index, pl.p.InRange):
			if !in.Lanes() && long {
				continue
			}
		case axis >= 0 && len(pl.p.Grid) > 0 && pl.dims[pl.p.At(in.Index[axis]).Ref].single && rows < maxPrivateRows:
			rows++
		default:
			continue
		}
		pl.private = append(pl.private, ir.Value(v))
	}
}

func (e *emitter) declarePrivate() {
	for _, v := range e.private {
		in := e.p.At(v)
		t := e.p.At(in.Args[0]).Type
		nothing := literal(t, ir.Number{Float: math.Copysign(0, -1)}) // adding -0 changes no float
		if rowAxis(e.p, in) < 0 {
			e.line("%s %s = %s;", valueTypes[t], total(v), nothing)
			continue
		}
		e.run.dim = e.tileDim(v)
		e.laneArray(valueTypes[t], total(v), nothing)
		e.endRun()
	}
}

func (e *emitter) addPrivately(v ir.Value) {
	in, sum := e.p.At(v), total(v)
	if rowAxis(e.p, in) >= 0 {
		sum += "[e]"
	}
	add := fmt.Sprintf("%s = add(%[1]s, %s);", sum, e.use(in.Args[0]))
	if in.Lanes() {
		e.eachLane("%s", when(e.allowedLane(v), add))
	} else {
		e.line("%s", when(e.allowedLeader(v), add))
	}
}

func (e *emitter) flushPrivate() {
	for _, v := range e.private {
		in := e.p.At(v)
		e.needs["group"] = true
		// An index that is out of range has been reported already, if an add was wanted there.
		inRange := ""
		for axis, index := range in.Index {
			if !e.p.InRange(index) {
				inRange = all(inRange, fmt.Sprintf("u64(%s) < %s", e.use(index), e.size(e.p.Tensors[in.Ref].Dims[axis])))
			}
		}
		axis, address := rowAxis(e.p, in), e.address(in, "")
		if axis < 0 {
			e.line("%s = reduce<Sum, THREADS, 1>(%[1]s);", total(v))
			e.line("if (%s) atomic_add(%s, %s);", all("threadIdx.x == 0", inRange), address, total(v))
			continue
		}
		dim := e.tileDim(v)
		flush := fmt.Sprintf("flush<%s>(%s, %s, %s, %s, %s);", e.tileType(dim), address, e.stride(in.Ref, axis), total(v), e.slab(), e.size(dim))
		e.line("%s", when(inRange, flush))
	}
}
