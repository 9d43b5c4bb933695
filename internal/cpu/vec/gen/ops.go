package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// generator emits code for one instruction set and one type of lane. Its methods on vectors
// leave their operands as they are, so a formula is written once for all the pairs.
type generator struct {
	level   string
	wide    bool // AVX-512
	lane    element
	entries *strings.Builder
	labels  int
	held    []heldConstant // by the function being emitted
	formula *formula       // being recorded, if any
}

func (g *generator) bytes() int { return choice(g.wide, 64, 32) }
func (g *generator) lanes() int { return g.bytes() / g.lane.size }

func choice[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

// typed picks the instruction for the width of the lanes.
func typed[T any](g *generator, single, double T) T { return choice(g.lane == f32, single, double) }

func (g *generator) vector() vector { return choice(g.wide, build.ZMM, build.YMM)() }

// register returns one that holds an element for each lane. Narrow elements are packed together.
func (g *generator) register(e element) vector {
	switch e.size * g.lanes() {
	case 64:
		return build.ZMM()
	case 32:
		return build.YMM()
	}
	return build.XMM()
}

var constants = map[uint64]operand.Mem{}

// bits returns a vector with the same bits in every lane. It must not be overwritten.
func (g *generator) bits(pattern uint64) vector {
	memory, found := constants[pattern]
	if !found {
		name := fmt.Sprintf("bits_%x", pattern)
		memory = operand.NewDataAddr(operand.NewStaticSymbol(name), 0)
		constants[pattern] = memory
		pending = append(pending, func() {
			build.GLOBL(name, attr.RODATA|attr.NOPTR)
			build.DATA(0, operand.U64(pattern))
		})
	}
	if at := slices.IndexFunc(g.held, func(c heldConstant) bool { return c.memory == memory }); at >= 0 {
		return g.noteWith("opBits", pattern, g.held[at].register)
	}
	c := heldConstant{memory, g.vector()}
	if g.wide && len(g.held) < maxHeld {
		g.held = append(g.held, c)
	} else {
		g.broadcast(c)
	}
	return g.noteWith("opBits", pattern, c.register)
}

// heldConstant stays in a register for a whole function. AVX-512 has registers to spare for maxHeld of them.
type heldConstant struct {
	memory   operand.Mem
	register vector
}

const maxHeld = 14

func (g *generator) broadcast(c heldConstant) {
	typed(g, build.VBROADCASTSS, build.VBROADCASTSD)(c.memory, c.register)
}

// pending declares the data that the current function uses, once that is finished.
var pending []func()

func (g *generator) bitsOf(x float64) uint64 {
	return typed(g, uint64(math.Float32bits(float32(x))), math.Float64bits(x))
}

func (g *generator) number(x float64) vector { return g.bits(g.bitsOf(x)) }

// apply emits an instruction whose operands are given in Intel's order, without the destination.
func (g *generator) apply(instruction func(...operand.Op), operands ...operand.Op) vector {
	return g.applyTo(g.lane, instruction, operands...)
}

// applyTo is apply for a result of elements e.
func (g *generator) applyTo(e element, instruction func(...operand.Op), operands ...operand.Op) vector {
	result := g.register(e)
	list := []operand.Op{result}
	for _, op := range operands {
		list = append([]operand.Op{op}, list...)
	}
	instruction(list...)
	return result
}

func (g *generator) add(a, b vector) vector {
	return g.note("opAdd", g.apply(typed(g, build.VADDPS, build.VADDPD), a, b), a, b)
}
func (g *generator) sub(a, b vector) vector {
	return g.note("opSub", g.apply(typed(g, build.VSUBPS, build.VSUBPD), a, b), a, b)
}
func (g *generator) mul(a, b vector) vector {
	return g.note("opMul", g.apply(typed(g, build.VMULPS, build.VMULPD), a, b), a, b)
}
func (g *generator) div(a, b vector) vector {
	return g.note("opDiv", g.apply(typed(g, build.VDIVPS, build.VDIVPD), a, b), a, b)
}
func (g *generator) and(a, b vector) vector {
	return g.note("opAnd", g.apply(build.VANDPS, a, b), a, b)
}
func (g *generator) or(a, b vector) vector { return g.note("opOr", g.apply(build.VORPS, a, b), a, b) }
func (g *generator) xor(a, b vector) vector {
	return g.note("opXor", g.apply(build.VXORPS, a, b), a, b)
}
func (g *generator) sqrt(x vector) vector {
	return g.note("opSqrt", g.apply(typed(g, build.VSQRTPS, build.VSQRTPD), x), x)
}
func (g *generator) clone(x vector) vector { return g.noteCopy(g.apply(build.VMOVAPS, x), x) }
func (g *generator) signBit() vector       { return g.number(math.Copysign(0, -1)) }
func (g *generator) neg(x vector) vector   { return g.xor(x, g.signBit()) }
func (g *generator) abs(x vector) vector {
	sign := g.signBit()
	return g.note("opAndNot", g.apply(build.VANDNPS, sign, x), sign, x)
}

// flipBy negates y where x has its sign bit set.
func (g *generator) flipBy(y, x vector) vector {
	return g.xor(y, g.and(x, g.signBit()))
}

// atLeast and noMoreThan return x where either operand is NaN.
func (g *generator) atLeast(limit, x vector) vector {
	return g.note("opMax", g.apply(typed(g, build.VMAXPS, build.VMAXPD), limit, x), limit, x)
}

func (g *generator) noMoreThan(limit, x vector) vector {
	return g.note("opMin", g.apply(typed(g, build.VMINPS, build.VMINPD), limit, x), limit, x)
}

func (g *generator) maximum(a, b vector) vector { return g.keepNaN(b, g.atLeast(b, a)) }
func (g *generator) minimum(a, b vector) vector { return g.keepNaN(b, g.noMoreThan(b, a)) }

// keepNaN returns x where it is NaN, and otherwise elsewhere.
func (g *generator) keepNaN(x, otherwise vector) vector {
	return g.choose(g.compare(x, unordered, x), x, otherwise)
}

func (g *generator) fused(op string, instruction func(...operand.Op), a, b, c vector) vector {
	result := g.clone(c)
	instruction(b, a, result)
	return g.note(op, result, a, b, c)
}

func (g *generator) mulAdd(a, b, c vector) vector {
	return g.fused("opMulAdd", typed(g, build.VFMADD231PS, build.VFMADD231PD), a, b, c)
}

func (g *generator) mulSub(a, b, c vector) vector {
	return g.fused("opMulSub", typed(g, build.VFMSUB231PS, build.VFMSUB231PD), a, b, c)
}

func (g *generator) negMulAdd(a, b, c vector) vector {
	return g.fused("opNegMulAdd", typed(g, build.VFNMADD231PS, build.VFNMADD231PD), a, b, c)
}

// The rounding modes, with the precision exception suppressed.
const nearest, down = operand.U8(8), operand.U8(9)

func (g *generator) round(x vector, mode operand.U8) vector {
	result := g.vector()
	if g.wide {
		typed(g, build.VRNDSCALEPS, build.VRNDSCALEPD)(mode, x, result)
	} else {
		typed(g, build.VROUNDPS, build.VROUNDPD)(mode, x, result)
	}
	return g.noteWith("opRound", uint64(mode), result, x)
}

// predicate is the immediate of a comparison. Only unequal and unordered hold for NaN.
type predicate = operand.U8

const equal, below, atMost, unordered, unequal predicate = 0, 0x11, 0x12, 3, 4

// condition is a mask register in AVX-512, and a vector in AVX2.
type condition = reg.Register

func (g *generator) compare(a vector, p predicate, b vector) condition {
	result := condition(g.vector())
	if g.wide {
		result = build.K()
	}
	typed(g, build.VCMPPS, build.VCMPPD)(p, b, a, result)
	g.formula.add("opCompare", uint64(p), result, a, b)
	return result
}

func (g *generator) choose(c condition, yes, no vector) vector {
	if !g.wide {
		result := g.vector()
		typed(g, build.VBLENDVPS, build.VBLENDVPD)(c, yes, no, result)
		return g.note("opChoose", result, no, yes, c)
	}
	// avo takes a masked blend to read its destination, which would then hold a register for the whole function.
	result := g.clone(no)
	typed(g, build.VMOVAPS, build.VMOVAPD)(yes, c, result)
	return g.note("opChoose", result, no, yes, c)
}

// signs holds where the highest bit of x is set. Only choose may use it, since AVX2 leaves the other bits as they are.
func (g *generator) signs(x vector) condition {
	if !g.wide {
		return x
	}
	result := build.K()
	typed(g, build.VPMOVD2M, build.VPMOVQ2M)(x, result)
	g.formula.add("opSigns", 0, result, x)
	return result
}

// Operations on the bits of a lane, as an integer.

func (g *generator) plus(a, b vector) vector {
	return g.note("opPlus", g.apply(typed(g, build.VPADDD, build.VPADDQ), a, b), a, b)
}

func (g *generator) minus(a, b vector) vector {
	return g.note("opMinus", g.apply(typed(g, build.VPSUBD, build.VPSUBQ), a, b), a, b)
}

func (g *generator) shiftLeft(x vector, bits int) vector {
	return g.noteWith("opShiftLeft", uint64(bits), g.apply(typed(g, build.VPSLLD, build.VPSLLQ), x, operand.U8(bits)), x)
}

func (g *generator) shiftRight(x vector, bits int) vector {
	return g.noteWith("opShiftRight", uint64(bits), g.apply(typed(g, build.VPSRLD, build.VPSRLQ), x, operand.U8(bits)), x)
}
