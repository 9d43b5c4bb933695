package main

import (
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"

	"github.com/slate/slate/internal/cpu/arm"
)

type value = arm.Value

// neonFormula is what a primitive does to a vector of each source. Elements narrower than the lanes fill the start of theirs.
type neonFormula func(p *arm.Formula, x []value) value

// neonFamilies has an entry for each file of assembly for arm64, and vec.go a line of go:generate.
var neonFamilies = map[string]func(n *neon){
	"arithmetic": func(n *neon) {
		for _, e := range []element{f32, f64} {
			n.arithmetic(e)
			n.selections(e, arm.FCMEQ, arm.FCMGT, arm.FCMGE, (&generator{lane: e}).bitsOf(1))
		}
		n.logic()
		n.integers()
		n.conversions()
	},
	"transcendental": func(n *neon) {
		n.transcendentals(f32)
		n.transcendentals(f64)
	},
}

// one is the formula of one instruction.
func one(op arm.Op) neonFormula {
	return func(p *arm.Formula, x []value) value { return p.Do(op, x...) }
}

// alike emits a primitive whose sources and result have one type.
func (n *neon) alike(name string, e element, arity int, f neonFormula) {
	n.pointwise(name, e, []element{e, e, e}[:arity], f)
}

func (n *neon) arithmetic(e element) {
	n.alike("copy", e, 1, func(_ *arm.Formula, x []value) value { return x[0] })
	n.alike("neg", e, 1, one(arm.FNEG))
	n.alike("abs", e, 1, one(arm.FABS))
	n.alike("sqrt", e, 1, one(arm.FSQRT))
	n.alike("rsqrt", e, 1, func(p *arm.Formula, x []value) value { return p.Do(arm.FDIV, p.Number(1), p.Do(arm.FSQRT, x[0])) })
	n.alike("floor", e, 1, one(arm.FRINTM))
	n.alike("add", e, 2, one(arm.FADD))
	n.alike("sub", e, 2, one(arm.FSUB))
	n.alike("mul", e, 2, one(arm.FMUL))
	n.alike("div", e, 2, one(arm.FDIV))
	n.alike("maximum", e, 2, one(arm.FMAX))
	n.alike("minimum", e, 2, one(arm.FMIN))
	mulAdd := func(p *arm.Formula, x []value) value { return p.Do(arm.FMLA, x[2], x[0], x[1]) }
	n.alike("muladd", e, 3, mulAdd)
	n.alike("mulsub", e, 3, func(p *arm.Formula, x []value) value { return p.Do(arm.FMLA, p.Do(arm.FNEG, x[2]), x[0], x[1]) })
	n.alike("negmuladd", e, 3, func(p *arm.Formula, x []value) value { return p.Do(arm.FMLS, x[2], x[0], x[1]) })
	n.reduction("sum", e, 1, 0, arm.FADD, one(arm.FADD))
	n.reduction("dot", e, 2, 0, arm.FADD, mulAdd)
	n.reduction("max", e, 1, math.Inf(-1), arm.FMAX, one(arm.FMAX))
	n.reduction("min", e, 1, math.Inf(1), arm.FMIN, one(arm.FMIN))
}

// selections emits the primitives that make masks from lanes and use them, given how lanes compare and the bits of a 1.
func (n *neon) selections(e element, equal, above, atLeast arm.Op, unit uint64) {
	resize := func(p *arm.Formula, how arm.Instr, x value) value {
		if e.size == masks.size {
			return x
		}
		return p.Emit(how, x)
	}
	comparison := func(name string, arity int, f neonFormula) {
		n.pointwise(name, masks, []element{e, e}[:arity], func(p *arm.Formula, x []value) value { return resize(p, arm.XTN(4), f(p, x)) })
	}
	comparison("eq", 2, one(equal))
	comparison("ne", 2, func(p *arm.Formula, x []value) value { return p.Do(arm.MVN, p.Do(equal, x...)) })
	comparison("lt", 2, func(p *arm.Formula, x []value) value { return p.Do(above, x[1], x[0]) })
	comparison("le", 2, func(p *arm.Formula, x []value) value { return p.Do(atLeast, x[1], x[0]) })
	comparison("to_mask", 1, func(p *arm.Formula, x []value) value { return p.Do(arm.MVN, p.Do(equal, x[0], p.Bits(0))) })
	n.pointwise("where", e, []element{masks, e, e}, func(p *arm.Formula, x []value) value {
		return p.Choose(resize(p, arm.SXTL(4), x[0]), x[1], x[2])
	})
	n.conversion(masks, e, func(p *arm.Formula, x []value) value {
		return p.Do(arm.AND, resize(p, arm.SXTL(4), x[0]), p.Bits(unit))
	})
}

func (n *neon) logic() {
	n.alike("and", masks, 2, one(arm.AND))
	n.alike("or", masks, 2, one(arm.ORR))
	n.alike("xor", masks, 2, one(arm.EOR))
	n.alike("ne", masks, 2, one(arm.EOR))
	n.alike("eq", masks, 2, one(arm.CMEQ))
	n.alike("not", masks, 1, one(arm.MVN))
}

// integers leaves to plain Go what needs a product of int64, for which NEON has no instruction.
func (n *neon) integers() {
	n.alike("neg", i64, 1, one(arm.NEG))
	n.alike("abs", i64, 1, one(arm.ABS))
	n.alike("add", i64, 2, one(arm.ADD))
	n.alike("sub", i64, 2, one(arm.SUB))
	n.alike("and", i64, 2, one(arm.AND))
	n.alike("or", i64, 2, one(arm.ORR))
	n.alike("xor", i64, 2, one(arm.EOR))
	n.alike("maximum", i64, 2, func(p *arm.Formula, x []value) value { return p.Choose(p.Do(arm.CMGT, x...), x[0], x[1]) })
	n.alike("minimum", i64, 2, func(p *arm.Formula, x []value) value { return p.Choose(p.Do(arm.CMGT, x...), x[1], x[0]) })
	n.reduction("sum", i64, 1, 0, arm.ADD, one(arm.ADD))
	n.selections(i64, arm.CMEQ, arm.CMGT, arm.CMGE, 1)
}

func (n *neon) conversion(from, to element, f neonFormula) {
	n.pointwise("to_"+to.dtype, to, []element{from}, f)
}

// chain is the formula of instructions that each take the result of the one before.
func chain(instrs ...arm.Instr) neonFormula {
	return func(p *arm.Formula, x []value) value {
		y := x[0]
		for _, i := range instrs {
			y = p.Emit(i, y)
		}
		return y
	}
}

func (n *neon) conversions() {
	n.conversion(bf16, f32, chain(arm.FromBFloat16(false)))
	n.conversion(f16, f32, chain(arm.FCVTL(2, false)))
	n.conversion(f32, bf16, func(p *arm.Formula, x []value) value { return p.ToBFloat16(x[0]) })
	n.conversion(f32, f16, chain(arm.FCVTN(2)))
	n.conversion(f32, f64, chain(arm.FCVTL(4, false)))
	n.conversion(f64, f32, chain(arm.FCVTN(4)))
	n.conversion(bools, masks, func(p *arm.Formula, x []value) value {
		return chain(arm.SXTL(1), arm.SXTL(2))(p, []value{p.Emit(arm.CMTST(1), x[0], x[0])})
	})
	n.conversion(masks, bools, chain(arm.USHR(4, 31), arm.XTN(2), arm.XTN(1)))
	n.conversion(i32, i64, chain(arm.SXTL(4)))
	n.conversion(u8, i64, chain(arm.UXTL(1), arm.UXTL(2), arm.UXTL(4)))
	n.conversion(u8, f32, chain(arm.UXTL(1), arm.UXTL(2), arm.SCVTF(4)))
	n.conversion(i64, i32, chain(arm.XTN(4)))
	n.conversion(i64, f64, chain(arm.SCVTF(8)))
	n.conversion(f64, i64, chain(arm.FCVTZS(8))) // which saturates, as ir.Truncate does
	n.conversion(f32, i64, chain(arm.FCVTL(4, false), arm.FCVTZS(8)))
}

// transcendentals translates the formulas of AVX2, so they are written once.
func (n *neon) transcendentals(e element) {
	g := &generator{level: "avx2", lane: e}
	build.TEXT("unused"+e.name, attr.NOSPLIT, "func()") // for the instructions of x86 that are emitted along the way
	for _, f := range g.functions() {
		n.alike(f.name, e, f.arity, translated(g, f))
	}
	if e == f64 {
		pow := translated(g, function{arity: 2, compute: func(x []vector) vector { return g.pow(x[0], x[1]) }})
		n.pointwiseIn(f64, "pow", f32, []element{f32, f32}, func(p *arm.Formula, x []value) value {
			return p.Emit(arm.FCVTN(4), pow(p, []value{p.Emit(arm.FCVTL(4, false), x[0]), p.Emit(arm.FCVTL(4, false), x[1])}))
		})
	}
}

func translated(g *generator, f function) neonFormula {
	sources := make([]vector, f.arity)
	for i := range sources {
		sources[i] = g.vector()
	}
	_, instrs := g.trace(f.compute, sources)
	if instrs == nil {
		panic(f.name + " has an instruction that is not noted")
	}
	return func(p *arm.Formula, x []value) value {
		var values []value
		signs := map[value]value{}
		for _, in := range instrs {
			var args []value
			for _, arg := range in.args {
				args = append(args, values[arg])
			}
			if in.op == "opLoad" {
				args = x[in.immediate:]
			}
			if in.op == "opChoose" && instrs[in.args[2]].op != "opCompare" { // AVX2 looks only at the sign
				if _, known := signs[args[2]]; !known {
					signs[args[2]] = p.Do(arm.CMLTZero, args[2])
				}
				args[2] = signs[args[2]]
			}
			if in.op == "opChoose" && instrs[in.args[1]].op == "opBits" && instrs[in.args[1]].immediate == 0 {
				in.op, args = "opAndNot", []value{args[2], args[0]}
			}
			values = append(values, translate(p, in, args))
		}
		return values[len(values)-1]
	}
}

// sameOps take their operands in the same order. A maximum of NEON keeps a NaN in either, which the formulas allow.
var sameOps = map[string]arm.Op{
	"opAdd": arm.FADD, "opSub": arm.FSUB, "opMul": arm.FMUL, "opDiv": arm.FDIV, "opSqrt": arm.FSQRT, "opMax": arm.FMAX, "opMin": arm.FMIN,
	"opAnd": arm.AND, "opOr": arm.ORR, "opXor": arm.EOR, "opPlus": arm.ADD, "opMinus": arm.SUB, "opChoose": arm.BIT,
}

func translate(p *arm.Formula, in instr, x []value) value {
	switch in.op {
	case "opLoad":
		return x[0]
	case "opBits":
		return p.Bits(in.immediate)
	case "opAndNot":
		return p.Do(arm.BIC, x[1], x[0])
	case "opMulAdd":
		return p.Do(arm.FMLA, x[2], x[0], x[1])
	case "opNegMulAdd":
		return p.Do(arm.FMLS, x[2], x[0], x[1])
	case "opRound":
		return p.Do(choice(in.immediate == uint64(down), arm.FRINTM, arm.FRINTN), x[0])
	case "opShiftLeft":
		return p.Emit(arm.SHL(p.Size, int(in.immediate)), x[0])
	case "opShiftRight":
		return p.Emit(arm.USHR(p.Size, int(in.immediate)), x[0])
	case "opCompare":
		return compareLanes(p, x[0], predicate(in.immediate), x[1])
	}
	op, ok := sameOps[in.op]
	if !ok {
		panic(in.op + " has no translation for NEON")
	}
	return p.Do(op, x...)
}

func compareLanes(p *arm.Formula, a value, how predicate, b value) value {
	switch {
	case how == equal:
		return p.Do(arm.FCMEQ, a, b)
	case how == below:
		return p.Do(arm.FCMGT, b, a)
	case how == atMost:
		return p.Do(arm.FCMGE, b, a)
	case how == unordered && a != b:
		a = p.Do(arm.FMAX, a, b)
		b = a
	}
	return p.Do(arm.MVN, p.Do(arm.FCMEQ, a, b))
}
