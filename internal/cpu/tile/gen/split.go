package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const (
	// splitParts is how many numbers of bfloat16 add up to one of float32.
	splitParts = 3
	// splitScale makes every part of the least subnormal number a normal one.
	splitScale = 1 << 23
)

// splitter writes the packing of float32 as parts of bfloat16.
type splitter struct{ scale, half, top Op }

func newSplitter() splitter {
	t := target{64, f32}
	return splitter{t.float(splitScale), t.constant(0x8000), t.constant(0xffff0000)}
}

// store writes the parts of two vectors as pairs, each part to its own plane of a step. It uses the vectors up.
func (s splitter) store(low, high reg.Register, to Mem) {
	VMULPS(s.scale, low, low)
	VMULPS(s.scale, high, high)
	rounded := func(rest reg.Register) reg.Register {
		part := ZMM()
		VPADDD(s.half, rest, part)
		VPANDD(s.top, part, part)
		VSUBPS(part, rest, rest)
		return part
	}
	for plane := range splitParts {
		first, second := low, high
		if plane < splitParts-1 {
			first, second = rounded(low), rounded(high)
		}
		VPSRLD(U8(16), first, first)
		VPTERNLOGD(U8(0xf8), s.top, second, first) // first | second & top
		VMOVUPS(first, to.Offset(plane*stepBytes))
	}
}

// splitAlong is packAlong for float32. A pair holds two steps of k that are half a step apart.
func splitAlong() {
	TEXT("splitAlong", NOSPLIT, "func(x struct{"+pairMoveFields+"})")
	s, stride, tail := newSplitter(), loaded(field("SrcStride")), loaded(field("Depth"))
	ANDQ(imm(pairSide-1), tail)
	firstBits(tail, reg.K1)
	KSHIFTRD(U8(16), reg.K1, reg.K2)
	SHRQ(U8(5), field("Depth"))
	repeat(field("Lines"), func() {
		dst, src, low, high := loaded(field("Dst")), loaded(field("Src")), ZMM(), ZMM()
		unlessZero(field("Depth"), func() {
			repeat(loaded(field("Depth")), func() {
				for i, v := range []Op{low, high} {
					VMOVUPS(Mem{Base: src, Disp: 64 * i}, v)
					PREFETCHT1(Mem{Base: src, Index: stride, Scale: 4, Disp: 64 * i})
				}
				s.store(low, high, Mem{Base: dst})
				ADDQ(imm(128), src)
				ADDQ(imm(splitParts*stepBytes), dst)
			})
		})
		unlessZero(tail, func() {
			VMOVUPS_Z(Mem{Base: src}, reg.K1, low)
			VMOVUPS_Z(Mem{Base: src, Disp: 64}, reg.K2, high)
			s.store(low, high, Mem{Base: dst})
		})
		ADDQ(imm(64), field("Dst"))
		ADDQ(stride, field("Src"))
	})
	end()
}

// splitAcross is packAcross for float32, with the pairs of splitAlong.
func splitAcross() {
	const half = pairSide / 2
	TEXT("splitAcross", NOSPLIT, "func(x struct{"+pairMoveFields+"})")
	s, stride, next, apart := newSplitter(), loaded(field("SrcStride")), loaded(field("DstNext")), GP64()
	IMUL3Q(imm(half), stride, apart)
	step := here("step")
	repeat(loaded(I32(half)), func() {
		present, dst, src, left, panel := startPanels(half)
		ahead := GP64()
		LEAQ(Mem{Base: src, Index: stride, Scale: 2}, ahead)
		for v := range 2 {
			both := []reg.Register{ZMM(), ZMM()}
			for i, mask := range present {
				if v == 1 {
					KSHIFTRD(U8(16), mask, reg.K4)
					mask = reg.K4
				}
				VMOVUPS_Z(strided(src, apart, 2)(i).Offset(64*v), mask, both[i])
				PREFETCHT1(strided(ahead, apart, 2)(i).Offset(64 * v))
			}
			s.store(both[0], both[1], Mem{Base: dst, Disp: 64 * v})
		}
		ADDQ(imm(128), src)
		ADDQ(next, dst)
		SUBQ(imm(pairSide), left)
		JGT(panel)
		ADDQ(imm(sumsRow), field("Dst"))
		ADDQ(stride, field("Src"))
		DECQ(field("Depth"))
	})
	ADDQ(imm((splitParts-1)*stepBytes), field("Dst"))
	ADDQ(apart, field("Src"))
	SUBQ(imm(half), field("Depth"))
	JGT(step)
	end()
}

// unlessFinite jumps if a square has a sum that is infinite or NaN, in its M rows and the columns of the masks.
func unlessFinite(masks []reg.Register, to LabelRef) {
	sums, largest := loaded(field("Sums")), ZMM()
	zero(largest)
	repeat(loaded(field("M")), func() {
		for half, mask := range masks {
			unsigned := ZMM()
			VPSLLD_Z(U8(1), Mem{Base: sums, Disp: 64 * half}, mask, unsigned)
			VPMAXUD(unsigned, largest, largest)
		}
		ADDQ(imm(sumsRow), sums)
	})
	const atLeast, infinity = 5, 0x7f800000
	VPCMPUD(U8(atLeast), target{64, f32}.constant(infinity<<1), largest, reg.K3)
	KORTESTW(reg.K3, reg.K3)
	JNZ(to)
}
