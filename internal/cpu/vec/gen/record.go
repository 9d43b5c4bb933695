package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/reg"
)

// recorded collects the entries of one level's table in package jit.
var recorded strings.Builder

// formula is what a primitive does to one vector, as package jit spells it. Noting the
// instructions as they are emitted is what makes generated code give the primitives' bits.
type formula struct {
	instrs []instr
	values map[reg.ID]int // the instruction whose result each register holds
}

// instr has the numbers of the instructions that make its operands.
type instr struct {
	op        string
	immediate uint64
	args      []int
}

func (in instr) String() string {
	return fmt.Sprintf("{%s, %#x, [3]Value{%s}},\n", in.op, in.immediate, strings.ReplaceAll(strings.Trim(fmt.Sprint(in.args), "[]"), " ", ", "))
}

// record calls compute, and adds its formula to the table if it works on lanes of 32 bits, by noted instructions alone.
func (g *generator) record(name string, dst element, sources []element, compute func([]vector) vector, x []vector) vector {
	other := func(e element) bool { return e != f32 && e != masks }
	// Package vec corrects the sine and cosine of large angles.
	if g.lane != f32 || other(dst) || slices.ContainsFunc(sources, other) || name == "sin" || name == "cos" {
		return compute(x)
	}
	result, instrs := g.trace(compute, x)
	if instrs != nil {
		fmt.Fprintf(&recorded, "{%q, vec.%s}: {\n", name, sources[len(sources)-1].name)
		for _, in := range instrs {
			recorded.WriteString(in.String())
		}
		recorded.WriteString("},\n")
	}
	return result
}

// trace calls compute, and also returns its instructions, if all that the result needs were noted.
func (g *generator) trace(compute func([]vector) vector, x []vector) (vector, []instr) {
	g.formula = &formula{values: map[reg.ID]int{}}
	defer func() { g.formula = nil }()
	for i, source := range x {
		g.noteWith("opLoad", uint64(i), source)
	}
	result := compute(x)
	if last, ok := g.formula.values[result.ID()]; ok {
		return result, g.formula.instrs[:last+1]
	}
	return result, nil
}

// add notes an instruction. Its result is unknown if an operand is.
func (f *formula) add(op string, immediate uint64, result reg.Register, operands ...reg.Register) {
	if f == nil {
		return
	}
	var args []int
	for _, operand := range operands {
		at, ok := f.values[operand.ID()]
		if !ok {
			delete(f.values, result.ID())
			return
		}
		args = append(args, at)
	}
	f.values[result.ID()] = len(f.instrs)
	f.instrs = append(f.instrs, instr{op, immediate, args})
}

func (g *generator) note(op string, result vector, operands ...reg.Register) vector {
	return g.noteWith(op, 0, result, operands...)
}

func (g *generator) noteWith(op string, immediate uint64, result vector, operands ...reg.Register) vector {
	g.formula.add(op, immediate, result, operands...)
	return result
}

func (g *generator) noteCopy(result, x vector) vector {
	if g.formula != nil {
		if at, ok := g.formula.values[x.ID()]; ok {
			g.formula.values[result.ID()] = at
		}
	}
	return result
}
