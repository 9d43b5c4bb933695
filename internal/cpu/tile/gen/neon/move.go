package main

import (
	"fmt"
	"math/bits"

	. "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly
)

const moveFields = "Dst Src Rows Columns DstRow SrcRow Count DstNext SrcNext"

// The general registers of a move.
const (
	dstMatrix X = iota
	srcMatrix
	dstStride
	srcStride
	matricesLeft
	dst
	src
	dstLine
	srcLine
	down
	lastDown
	across
	lastAcross
)

func (r routine) eachMatrix(body func()) {
	r.get("Dst Src DstRow SrcRow Count", dstMatrix, srcMatrix, dstStride, srcStride, matricesLeft)
	r.Repeat(matricesLeft, 1, func() {
		body()
		r.get("DstNext SrcNext", dst, src)
		r.Do("ADD", dst, dstMatrix)
		r.Do("ADD", src, srcMatrix)
	})
}

// scaled is an index as the bytes of that many elements.
func scaled(index X, e element) Text {
	return Text(fmt.Sprintf("%v<<%d", index, bits.TrailingZeros(uint(e.size))))
}

// copyRows moves four vectors at a time, and then one. The last is moved back to end with the row: moving an element twice does no harm.
func copyRows(f *File, from, to element) {
	emit(f, "copy"+from.name+"To"+to.name, from.wide(), moveFields, func(r routine) {
		p := &Formula{Size: r.size}
		x := p.Load(r.lanes()*from.size, src.At(0))
		switch {
		case from != r.element:
			x = p.Emit(from.widening(false), x)
		case to == bf16:
			x = p.ToBFloat16(x)
		case to == f16:
			x = p.Emit(FCVTN(2), x)
		}
		p.Store(x, r.lanes()*to.size, dst.At(0))
		r.eachMatrix(func() {
			r.get("Rows", down)
			r.Do("MOVD", dstMatrix, dstLine)
			r.Do("MOVD", srcMatrix, srcLine)
			r.Repeat(down, 1, func() {
				r.get("Columns", across)
				r.Do("MOVD", dstLine, dst)
				r.Do("MOVD", srcLine, src)
				for _, vectors := range []int{4, 1} {
					r.While(across, vectors*r.lanes(), func() {
						r.Compute(p, vectors, 0)
						r.Do("ADD", Imm(vectors*r.lanes()*to.size), dst)
						r.Do("ADD", Imm(vectors*r.lanes()*from.size), src)
					})
				}
				r.UnlessZero(across, func() {
					r.Do("SUB", Imm(r.lanes()), across)
					r.Do("ADD", scaled(across, to), dst, dst)
					r.Do("ADD", scaled(across, from), src, src)
					r.Compute(p, 1, 0)
				})
				r.Do("ADD", dstStride, dstLine)
				r.Do("ADD", srcStride, srcLine)
			})
		})
	})
}

// overlapping runs body with at on each multiple of a vector's length below a size, the last moved back to end with it.
func (r routine) overlapping(size string, at, last X, body func()) {
	done := r.NewLabel("done")
	r.get(size, last)
	r.Do("SUB", Imm(r.lanes()), last)
	r.Do("MOVD", Imm(0), at)
	top := r.Here("vector")
	body()
	r.Do("CMP", last, at)
	r.Do("BEQ", done)
	r.Do("ADD", Imm(r.lanes()), at)
	r.Do("CMP", last, at)
	r.Do("CSEL", Text("GT"), last, at, at)
	r.Do("B", top)
	r.Place(done)
}

// transpose exchanges the lanes of a square in rounds: neighbours first, and then pairs of them.
func transpose(r routine, from element) {
	square := func() {
		r.Do("ADD", scaled(across, from), srcLine, src)
		r.Do("MADD", across, dstLine, dstStride, dst)
		rows, others := Vectors(0, r.lanes()), Vectors(4, r.lanes())
		for _, v := range rows {
			if r.Access(Load, r.lanes()*from.size, v, src.At(0)); from != r.element {
				r.Op(from.widening(false), v, v)
			}
			r.Do("ADD", srcStride, src)
		}
		for apart := 1; apart < r.lanes(); apart *= 2 {
			for i := range rows {
				if i&apart == 0 {
					r.Op(TRN1(apart*r.size), others[i], rows[i], rows[i+apart])
					r.Op(TRN2(apart*r.size), others[i+apart], rows[i], rows[i+apart])
				}
			}
			rows, others = others, rows
		}
		for _, v := range rows {
			r.Access(Store, 16, v, dst.At(0))
			r.Do("ADD", dstStride, dst)
		}
	}
	r.eachMatrix(func() {
		r.overlapping("Rows", down, lastDown, func() {
			r.Do("MADD", down, srcMatrix, srcStride, srcLine)
			r.Do("ADD", scaled(down, r.element), dstMatrix, dstLine)
			r.overlapping("Columns", across, lastAcross, square)
		})
	})
}
