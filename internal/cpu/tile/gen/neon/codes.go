package main

import . "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly

const codeDotsFields = "A Codes Scales C Levels N Blocks"

// codeDots looks up each byte of sixteen levels at a time, and interleaves those into floats.
func codeDots(r routine) {
	const a, codes, scales, c, columns, blocks X = 0, 1, 2, 3, 4, 5
	const blockBytes, total = 32, V(4)
	tables := Vectors(0, 4)
	p := &Formula{Size: 4}
	var sums [4]Value
	for part := range 4 {
		code := p.Load(16, codes.At(part%2*16))
		if part < 2 {
			code = p.Do(AND, code, p.Bits(0x0f0f0f0f))
		} else {
			code = p.Emit(USHR(1, 4), code)
		}
		lookUp := func(i int) Value { return p.Emit(TBL, p.Held(tables[i:]), code) }
		b0, b1, b2, b3 := lookUp(0), lookUp(1), lookUp(2), lookUp(3)
		for half, bytes := range []Op{ZIP1, ZIP2} {
			low, high := p.Emit(bytes(1), b0, b1), p.Emit(bytes(1), b2, b3)
			for quarter, words := range []Op{ZIP1, ZIP2} {
				i := 2*half + quarter
				level, x := p.Emit(words(2), low, high), p.Load(16, a.At(64*part+16*i))
				if part == 0 {
					sums[i] = p.Do(FMUL, level, x)
				} else {
					sums[i] = p.Do(FMLA, sums[i], level, x)
				}
			}
		}
	}
	sum := p.Do(FADD, p.Do(FADD, sums[0], sums[1]), p.Do(FADD, sums[2], sums[3]))
	p.Keep(p.Emit(FMLALane(4, 0), p.Held([]V{total}), sum, p.Load(4, scales.At(0))), []V{total})

	r.get("Levels Codes Scales C N", a, codes, scales, c, columns)
	r.AccessAll(Load, tables, a.At(64))
	r.Repeat(columns, 1, func() {
		r.get("A Blocks", a, blocks)
		r.Zero(total)
		r.Repeat(blocks, 1, func() {
			r.Compute(p, 1, total+1)
			r.Do("ADD", Imm(8*blockBytes), a)
			r.Do("ADD", Imm(blockBytes), codes)
			r.Do("ADD", Imm(4), scales)
		})
		r.Op(FADDP(4), total, total, total)
		r.Op(FADDP(4), total, total, total)
		r.Access(Store, 4, total, c.At(0))
		r.Do("ADD", Imm(4), c)
	})
}
