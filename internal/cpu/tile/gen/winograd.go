package main

import (
	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
)

const patchFields = "Pixels [16]uintptr; Terms uintptr; Step, N int"

// eachOfPatch writes a routine that runs body for each vector along the rows. nextTerm gives the terms in their order.
func eachOfPatch(t target, name string, body func(pixel func(i int) Mem, nextTerm func() Mem)) {
	t.begin(name+t.name, patchFields)
	n, step, term := GP64(), loaded(field("Step")), GP64()
	XORQ(n, n)
	top := here("vector")
	MOVQ(field("Terms"), term)
	SUBQ(step, term)
	body(func(i int) Mem {
		place, err := Param("x").Field("Pixels").Index(i).Resolve()
		if err != nil {
			panic(err)
		}
		return Mem{Base: loaded(place.Addr), Index: n, Scale: uint8(t.size)}
	}, func() Mem {
		ADDQ(step, term)
		return Mem{Base: term, Index: n, Scale: uint8(t.size)}
	})
	ADDQ(imm(t.lanes()), n)
	CMPQ(n, field("N"))
	JLT(top)
	end()
}

// combined returns a new register that holds a + b, or a - b if minus is set.
func (t target) combined(a, b Op, minus bool) Op {
	v := t.vector()
	if minus {
		pick(t, VSUBPS, VSUBPD)(b, a, v)
	} else {
		t.add(b, a, v)
	}
	return v
}

func (t target) fetched(from Mem) Op {
	v := t.vector()
	VMOVUPS(from, v)
	return v
}

func spreadPatch(t target) {
	pairs := []struct {
		a, b  int
		minus bool
	}{{0, 2, true}, {1, 2, false}, {2, 1, true}, {1, 3, true}}
	eachOfPatch(t, "spreadPatch", func(pixel func(int) Mem, nextTerm func() Mem) {
		for _, down := range pairs {
			var line [4]Op
			for j := range line {
				line[j] = t.combined(t.fetched(pixel(4*down.a+j)), pixel(4*down.b+j), down.minus)
			}
			for _, across := range pairs {
				VMOVUPS(t.combined(line[across.a], line[across.b], across.minus), nextTerm())
			}
		}
	})
}

func collectPatch(t target) {
	collect := func(a, b, c, d Op) [2]Op {
		return [2]Op{t.combined(t.combined(b, c, false), a, false), t.combined(t.combined(b, c, true), d, true)}
	}
	eachOfPatch(t, "collectPatch", func(pixel func(int) Mem, nextTerm func() Mem) {
		var lines [4][2]Op
		for i := range lines {
			lines[i] = collect(t.fetched(nextTerm()), t.fetched(nextTerm()), t.fetched(nextTerm()), t.fetched(nextTerm()))
		}
		for j := range 2 {
			for i, v := range collect(lines[0][j], lines[1][j], lines[2][j], lines[3][j]) {
				VMOVUPS(v, pixel(2*i+j))
			}
		}
	})
}
