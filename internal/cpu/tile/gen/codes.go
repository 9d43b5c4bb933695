package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	codeDotsFields = "A, Codes, Scales, C, Levels uintptr; N, Blocks int"
	blockBytes     = 32
	// codesLead is how many bytes ahead the codes are fetched.
	codesLead = 2048
)

// blockAdder emits the work on one block: it adds the scaled products of a and the codes to the sums.
type blockAdder func(a, codes reg.Register, scale Op, sums []reg.Register)

// byLanes scales the levels for each block, and looks the codes up in them by a permutation, which ignores the higher bits of an index.
func byLanes(t target, levelsAt reg.Register) blockAdder {
	levels := t.loadedVector(Mem{Base: levelsAt})
	return func(a, codes reg.Register, scale Op, sums []reg.Register) {
		scaled := ZMM()
		VMULPS(levels, scale, scaled)
		for i := range blockBytes / t.lanes() {
			code := ZMM()
			VPMOVZXBD(Mem{Base: codes, Disp: i * t.lanes()}, code)
			for half := range 2 {
				if half == 1 {
					VPSRLD(U8(4), code, code)
				}
				level := ZMM()
				VPERMPS(scaled, code, level)
				t.fma(Mem{Base: a, Disp: 4*blockBytes*half + i*t.bytes}, level, sums[2*half+i])
			}
		}
	}
}

// byBytes looks up each byte of 32 levels at a time, and interleaves those into floats. AVX2 permutes only eight lanes, and on AMD slowly.
func byBytes(t target, levelsAt reg.Register) blockAdder {
	const bytesOffset = 64 // in tile.Levels
	const nibbles = 0x0f0f_0f0f_0f0f_0f0f
	var tables [4]Op
	for i := range tables {
		tables[i] = YMM()
		VBROADCASTI128(Mem{Base: levelsAt, Disp: bytesOffset + 16*i}, tables[i])
	}
	// Interleaving stays within the halves of a vector, so the codes are first dealt out to those in fours.
	dealt, mask := t.loadedVector(table("evensThenOdds", 2<<32, 6<<32|4, 3<<32|1, 7<<32|5)), table("nibbles", nibbles, nibbles, nibbles, nibbles)
	of := func(op func(...Op), x, y Op) Op {
		result := YMM()
		op(y, x, result)
		return result
	}
	return func(a, codes reg.Register, scale Op, sums []reg.Register) {
		both := YMM()
		VPERMD(Mem{Base: codes}, dealt, both)
		for half := range 2 {
			if half == 1 {
				VPSRLD(U8(4), both, both)
			}
			code, sum := YMM(), Op(nil)
			VPAND(mask, both, code)
			b0, b1, b2, b3 := of(VPSHUFB, tables[0], code), of(VPSHUFB, tables[1], code), of(VPSHUFB, tables[2], code), of(VPSHUFB, tables[3], code)
			for i, bytes := range []func(...Op){VPUNPCKLBW, VPUNPCKHBW} {
				low, high := of(bytes, b0, b1), of(bytes, b2, b3)
				for j, words := range []func(...Op){VPUNPCKLWD, VPUNPCKHWD} {
					if level, x := of(words, low, high), (Mem{Base: a, Disp: 4*blockBytes*half + (2*i+j)*t.bytes}); sum == nil {
						sum = of(VMULPS, level, x)
					} else {
						t.fma(x, level, sum)
					}
				}
			}
			t.fma(scale, sum, sums[half])
		}
	}
}

func codeDots(t target) {
	t.begin("codeDots", codeDotsFields)
	codes, scales, c := loaded(field("Codes")), loaded(field("Scales")), loaded(field("C"))
	method, sums := byBytes, []reg.Register{t.register(0), t.register(1)}
	if t.avx512() {
		method, sums = byLanes, append(sums, t.register(2), t.register(3))
	}
	addBlock := method(t, loaded(field("Levels")))
	repeat(field("N"), func() {
		a := loaded(field("A"))
		for _, sum := range sums {
			zero(sum)
		}
		repeat(loaded(field("Blocks")), func() {
			scale := t.vector()
			VBROADCASTSS(Mem{Base: scales}, scale)
			addBlock(a, codes, scale, sums)
			PREFETCHT0(Mem{Base: codes, Disp: codesLead})
			ADDQ(imm(blockBytes), codes)
			ADDQ(imm(4), scales)
			ADDQ(imm(8*blockBytes), a)
		})
		VADDPS(sums[1], sums[0], sums[0])
		if t.avx512() {
			VADDPS(sums[3], sums[2], sums[2])
			VADDPS(sums[2], sums[0], sums[0])
			VEXTRACTF64X4(U8(1), reg.Z0, reg.Y1)
			VADDPS(reg.Y1, reg.Y0, reg.Y0)
		}
		VEXTRACTF128(U8(1), reg.Y0, reg.X1)
		VADDPS(reg.X1, reg.X0, reg.X0)
		VMOVHLPS(reg.X0, reg.X0, reg.X1)
		VADDPS(reg.X1, reg.X0, reg.X0)
		VMOVSHDUP(reg.X0, reg.X1)
		VADDSS(reg.X1, reg.X0, reg.X0)
		VMOVSS(reg.X0, Mem{Base: c})
		ADDQ(imm(4), c)
	})
	end()
}
