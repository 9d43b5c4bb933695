package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
)

const (
	sliversFields = "Dst, Src uintptr; Count, Steps, DstSliver, SrcStep int"
	// packLead is how many steps ahead the source is fetched.
	packLead = 8
)

// packer writes the copying of a Slivers, whose fields it uses up.
type packer struct {
	target
	spare int // the number of a free vector register
	field func(name string) Mem
}

func pack(t target) {
	t.begin("pack"+t.name, sliversFields)
	packer{t, 0, func(name string) Mem { return field(name) }}.rest()
	end()
}

// rest copies the steps that are left.
func (p packer) rest() {
	unlessZero(p.field("Steps"), func() {
		top := here("step")
		p.step()
		JNZ(top)
	})
}

// step copies one step of every sliver, and sets the zero flag if that was the last.
func (p packer) step() {
	bytes := sliverRows * p.size
	src, dst, count := loaded(p.field("SrcStep")), loaded(p.field("Src")), GP64()
	LEAQ(Mem{Base: dst, Index: src, Scale: packLead}, dst)
	IMUL3Q(imm(bytes), loaded(p.field("Count")), count)
	line := here("fetch")
	PREFETCHT1(Mem{Base: dst})
	ADDQ(imm(cacheLine), dst)
	SUBQ(imm(cacheLine), count)
	JGE(line)

	MOVQ(p.field("Src"), dst)
	ADDQ(src, p.field("Src"))
	MOVQ(dst, src)
	MOVQ(p.field("Dst"), dst)
	ADDQ(imm(bytes), p.field("Dst"))
	MOVQ(p.field("Count"), count)
	repeat(count, func() {
		// Two moves of four elements, which overlap, cover the six.
		v := register(p.spare, 4*p.size)
		for _, offset := range []int{0, 2 * p.size} {
			VMOVUPS(Mem{Base: src, Disp: offset}, v)
			VMOVUPS(v, Mem{Base: dst, Disp: offset})
		}
		ADDQ(imm(bytes), src)
		ADDQ(p.field("DstSliver"), dst)
	})
	DECQ(p.field("Steps"))
}
