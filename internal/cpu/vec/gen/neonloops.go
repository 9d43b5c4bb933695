package main

import (
	"fmt"
	"strings"

	"github.com/slate/slate/internal/cpu/arm"
)

// neon emits primitives for arm64, and lists them.
type neon struct {
	arm.File
	entries, declarations strings.Builder
}

// The general registers. Each source has a pointer, its Lane, and its step in the current loop.
const (
	neonBlock arm.X = iota
	neonRow
	neonLeft
	neonDst
	neonScratch
	neonSource
	neonLane = neonSource + 3
	neonStep = neonLane + 3
)

// spreadBytes is the room on the stack for a source whose Lane is 0. It is spread over that, and read with a step of 0.
const spreadBytes = 64

// function emits a primitive that calls row to emit the work on one row.
func (n *neon) function(name string, sources []element, row func()) {
	typ := sources[len(sources)-1].name
	symbol := strings.ReplaceAll(name, "_", "") + typ + "NEON"
	fmt.Fprintf(&n.entries, "{%q, %s}: %s,\n", name, typ, symbol)
	fmt.Fprintf(&n.declarations, "\n//go:noescape\nfunc %s(b *Block)\n", symbol)
	n.Function(symbol, spreadBytes*len(sources), 8, func() {
		n.Do("MOVD", arm.Text("b+0(FP)"), neonBlock)
		n.Do("MOVD", arm.Imm(0), neonRow)
		top := n.Here("row")
		n.seek(blockDst, neonDst)
		for i, e := range sources {
			n.open(i, e)
		}
		n.Do("MOVD", neonBlock.At(blockN), neonLeft)
		row()
		n.Do("ADD", arm.Imm(1), neonRow)
		n.Do("MOVD", neonBlock.At(blockRows), neonScratch)
		n.Do("CMP", neonScratch, neonRow)
		n.Do("BLT", top)
	})
}

func (n *neon) seek(operand int, pointer arm.X) {
	n.Do("MOVD", neonBlock.At(operand), pointer)
	n.Do("MOVD", neonBlock.At(operand+operandRow), neonScratch)
	n.Do("MADD", neonRow, pointer, neonScratch, pointer)
}

func (n *neon) open(i int, e element) {
	operand, pointer, lane, done := blockSrc+i*operandSize, neonSource+arm.X(i), neonLane+arm.X(i), n.NewLabel("opened")
	n.seek(operand, pointer)
	n.Do("MOVD", neonBlock.At(operand+operandLane), lane)
	n.Do("CBNZ", lane, done)
	n.Broadcast(e.size, 0, pointer)
	n.Do("MOVD", arm.Text(fmt.Sprintf("$spread-%d(SP)", spreadBytes*(i+1))), pointer)
	n.AccessAll(arm.Store, make([]arm.V, spreadBytes/16), pointer.At(0))
	n.Place(done)
}

// sweep repeats body, and then moves the sources on, for as long as the row has that many elements left.
func (n *neon) sweep(sources, elements int, body func()) {
	n.Do("MOVD", arm.Imm(elements), neonScratch)
	for i := range arm.X(sources) {
		n.Do("MUL", neonScratch, neonLane+i, neonStep+i)
	}
	n.While(neonLeft, elements, func() {
		body()
		for i := range arm.X(sources) {
			n.Do("ADD", neonStep+i, neonSource+i)
		}
	})
}

func loadSources(p *arm.Formula, sources []element, lanes int) (x []value) {
	for i, e := range sources {
		x = append(x, p.Load(lanes*e.size, (neonSource+arm.X(i)).At(0)))
	}
	return x
}

// pointwise emits a primitive whose lanes are as wide as its widest element.
func (n *neon) pointwise(name string, dst element, sources []element, formula neonFormula) {
	widest := dst
	for _, e := range sources {
		widest = choice(e.size > widest.size, e, widest)
	}
	n.pointwiseIn(widest, name, dst, sources, formula)
}

// pointwiseIn takes several vectors at a time, and then the tail element by element, by the same instructions.
func (n *neon) pointwiseIn(lane element, name string, dst element, sources []element, formula neonFormula) {
	whole := 16 / lane.size
	n.function(name, sources, func() {
		for _, pass := range []struct{ vectors, lanes int }{{choice(crowded[name], 2, 4), whole}, {1, whole}, {1, 1}} {
			p := &arm.Formula{Size: lane.size}
			p.Store(formula(p, loadSources(p, sources, pass.lanes)), pass.lanes*dst.size, neonDst.At(0))
			n.sweep(len(sources), pass.vectors*pass.lanes, func() {
				n.Compute(p, pass.vectors, 0)
				n.Do("ADD", arm.Imm(pass.vectors*pass.lanes*dst.size), neonDst)
			})
		}
	})
}

// crowded lists the primitives that have too many values at once for four vectors at a time.
var crowded = map[string]bool{"atan2": true, "pow": true, "log1p": true, "log": true, "erf": true, "sin": true, "cos": true}

// reduction folds each row into four vectors of totals, and those into one number by combine. Step takes the sources and then a total.
func (n *neon) reduction(name string, e element, arity int, identity float64, combine arm.Op, step neonFormula) {
	sources, totals, whole := []element{e, e}[:arity], arm.Vectors(0, 4), 16/e.size
	const other = 4
	n.function(name, sources, func() {
		p := &arm.Formula{Size: e.size}
		p.Keep(p.Do(arm.ORR, p.Number(identity), p.Number(identity)), totals)
		n.Compute(p, len(totals), other)
		for _, pass := range []struct{ vectors, lanes int }{{len(totals), whole}, {1, whole}, {1, 1}} {
			n.sweep(arity, pass.vectors*pass.lanes, func() {
				p, x := &arm.Formula{Size: e.size}, []value(nil)
				if pass.lanes == 1 && identity != 0 { // a load would clear the other lanes, but an extreme can take an element twice
					n.Broadcast(e.size, other, neonSource)
					x = append(x, p.Held([]arm.V{other}))
				} else {
					x = loadSources(p, sources, pass.lanes)
				}
				p.Keep(step(p, append(x, p.Held(totals))), totals)
				n.Compute(p, pass.vectors, other+1)
			})
		}
		n.Op(combine(e.size), 0, 0, 1)
		n.Op(combine(e.size), 2, 2, 3)
		n.Op(combine(e.size), 0, 0, 2)
		n.Op(arm.EXTHalf(e.size), 1, 0, 0)
		n.Op(combine(e.size), 0, 0, 1)
		if whole > 2 {
			n.Op(arm.REV64(e.size), 1, 0)
			n.Op(combine(e.size), 0, 0, 1)
		}
		n.Access(arm.Store, e.size, 0, neonDst.At(0))
	})
}
