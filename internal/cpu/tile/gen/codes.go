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

// codeDots scales the levels for each block, and looks the codes up in them by a permutation, which ignores the higher bits of an index.
func codeDots(t target) {
	t.begin("codeDots", codeDotsFields)
	codes, scales, c, table := loaded(field("Codes")), loaded(field("Scales")), loaded(field("C")), loaded(field("Levels"))
	var levels, scaled []Op
	for offset := 0; offset < 64; offset += t.bytes {
		levels, scaled = append(levels, t.loadedVector(Mem{Base: table, Disp: offset})), append(scaled, t.vector())
	}
	lookUp := func(code Op) Op {
		value := t.vector()
		VPERMPS(scaled[0], code, value)
		if !t.avx512() {
			upper, isUpper := YMM(), YMM()
			VPERMPS(scaled[1], code, upper)
			VPSLLD(U8(28), code, isUpper)
			VBLENDVPS(isUpper, upper, value, value)
		}
		return value
	}
	repeat(field("N"), func() {
		a, sums := loaded(field("A")), []reg.Register{t.register(0), t.register(1), t.register(2), t.register(3)}
		for _, sum := range sums {
			zero(sum)
		}
		repeat(loaded(field("Blocks")), func() {
			scale := t.vector()
			VBROADCASTSS(Mem{Base: scales}, scale)
			for i := range levels {
				VMULPS(levels[i], scale, scaled[i])
			}
			for i := range blockBytes / t.lanes() {
				code := t.vector()
				VPMOVZXBD(Mem{Base: codes, Disp: i * t.lanes()}, code)
				t.fma(Mem{Base: a, Disp: i * t.bytes}, lookUp(code), sums[i%2])
				VPSRLD(U8(4), code, code)
				t.fma(Mem{Base: a, Disp: 4*blockBytes + i*t.bytes}, lookUp(code), sums[2+i%2])
			}
			PREFETCHT0(Mem{Base: codes, Disp: codesLead})
			ADDQ(imm(blockBytes), codes)
			ADDQ(imm(4), scales)
			ADDQ(imm(8*blockBytes), a)
		})
		VADDPS(sums[1], sums[0], sums[0])
		VADDPS(sums[3], sums[2], sums[2])
		VADDPS(sums[2], sums[0], sums[0])
		if t.avx512() {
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
