package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// conversion emits the primitive that takes one type of element to another.
func (g *generator) conversion(from, to element, f func(vector) vector) {
	g.pointwise("to_"+to.dtype, to, []element{from}, func(x []vector) vector { return f(x[0]) })
}

// by returns the conversion to elements e that one instruction makes.
func (g *generator) by(instruction func(...operand.Op), e element) func(vector) vector {
	return func(x vector) vector { return g.applyTo(e, instruction, x) }
}

func (g *generator) singleConversions() {
	g.conversion(bf16, f32, g.fromBFloat16)
	g.conversion(f16, f32, g.fromFloat16)
	g.conversion(f32, bf16, g.toBFloat16)
	g.conversion(f32, f16, g.toFloat16)
	g.conversion(bools, masks, func(x vector) vector {
		return g.apply(build.VPSRAD, g.minus(g.bits(0), g.apply(build.VPMOVZXBD, x)), operand.U8(31))
	})
	g.conversion(masks, bools, func(x vector) vector { return g.toBytes(g.shiftRight(x, 31)) })
	g.conversion(u8, f32, func(x vector) vector { return g.apply(build.VCVTDQ2PS, g.apply(build.VPMOVZXBD, x)) })
	// This saturates. A NaN becomes the least integer, whose low byte is 0.
	g.conversion(f32, u8, func(x vector) vector {
		limited := g.noMoreThan(g.number(math.MaxUint8), g.atLeast(g.number(0), x))
		return g.toBytes(g.and(g.apply(build.VCVTTPS2DQ, limited), g.bits(math.MaxUint8)))
	})
}

// toBytes packs lanes of 32 bits that are below 256.
func (g *generator) toBytes(x vector) vector {
	if g.wide {
		return g.applyTo(u8, build.VPMOVDB, x)
	}
	words := g.applyTo(bf16, build.VPACKUSDW, x.AsX(), g.upperHalf(x))
	return g.applyTo(u8, build.VPACKUSWB, words, words)
}

func (g *generator) doubleConversions() {
	g.conversion(f32, f64, g.by(build.VCVTPS2PD, f64))
	g.conversion(f64, f32, g.toSingle)
}

// integerConversions leaves to plain Go those for which AVX2 has no instruction.
func (g *generator) integerConversions() {
	g.conversion(i32, i64, g.by(build.VPMOVSXDQ, i64))
	g.conversion(u8, i64, g.by(build.VPMOVZXBQ, i64))
	g.conversion(i64, i32, g.lowHalves)
	if !g.wide {
		return
	}
	g.conversion(i64, u8, g.by(build.VPMOVQB, u8))
	g.conversion(i64, f32, g.by(build.VCVTQQ2PS, f32))
	g.conversion(i64, f64, g.by(build.VCVTQQ2PD, f64))
	g.conversion(f64, i64, g.truncate)
	g.conversion(f32, i64, func(x vector) vector { return g.truncate(g.apply(build.VCVTPS2PD, x)) })
}

// truncate is ir.Truncate. The instruction gives the least integer for all that it cannot convert.
func (g *generator) truncate(x vector) vector {
	whole := g.choose(g.compare(x, below, g.number(0x1p63)), g.apply(build.VCVTTPD2QQ, x), g.bits(math.MaxInt64))
	return g.choose(g.compare(x, unordered, x), g.bits(0), whole)
}

func (g *generator) toSingle(x vector) vector {
	return g.applyTo(f32, choice(g.wide, build.VCVTPD2PS, build.VCVTPD2PSY), x)
}

// upperHalf is for AVX2.
func (g *generator) upperHalf(x vector) vector {
	half := build.XMM()
	build.VEXTRACTI128(operand.U8(1), x, half)
	return half
}

// lowHalves packs the low 32 bits of each lane of 64.
func (g *generator) lowHalves(x vector) vector {
	if g.wide {
		return g.applyTo(i32, build.VPMOVQD, x)
	}
	return g.applyTo(i32, build.VSHUFPS, x.AsX(), g.upperHalf(x), operand.U8(0b10_00_10_00))
}

func (g *generator) toMask(c condition) vector {
	switch {
	case g.wide:
		result := g.register(masks)
		build.VPMOVM2D(c, result)
		return g.note("opSpread", result, c)
	case g.lane.size > masks.size:
		return g.lowHalves(c.(vector))
	}
	return c.(vector)
}

func (g *generator) fromMask(x vector) condition {
	switch {
	case g.wide:
		result := build.K()
		build.VPMOVD2M(x, result)
		g.formula.add("opSigns", 0, result, x)
		return result
	case g.lane.size > masks.size:
		return g.apply(build.VPMOVSXDQ, x)
	}
	return x
}

func (g *generator) fromBFloat16(x vector) vector {
	return g.apply(build.VPSLLD, g.apply(build.VPMOVZXWD, x), operand.U8(16))
}

func (g *generator) fromFloat16(x vector) vector { return g.apply(build.VCVTPH2PS, x) }

func (g *generator) toBFloat16(x vector) vector {
	odd := g.and(g.apply(build.VPSRLD, x, operand.U8(16)), g.bits(1))
	rounded := g.apply(build.VPADDD, g.apply(build.VPADDD, x, g.bits(0x7fff)), odd)
	rounded = g.choose(g.compare(x, unordered, x), g.or(x, g.bits(0x40<<16)), rounded)
	words, result := g.apply(build.VPSRLD, rounded, operand.U8(16)), g.register(bf16)
	if g.wide {
		build.VPMOVDW(words, result)
	} else {
		build.VPACKUSDW(g.upperHalf(words), words.AsX(), result)
	}
	return result
}

func (g *generator) toFloat16(x vector) vector {
	result := g.register(bf16)
	build.VCVTPS2PH(operand.U8(0), x, result)
	return result
}
