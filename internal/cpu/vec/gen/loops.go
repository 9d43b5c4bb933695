package main

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Offsets in vec.Block and vec.Operand.
const (
	blockRows, blockN, blockDst, blockSrc, blockAhead = 0, 8, 16, 40, 112
	operandRow, operandLane, operandSize              = 8, 16, 24
)

// stream walks along a row of an operand. A source whose Lane is 0 is spread over a vector
// on the stack and read with a step of 0, so one loop serves every mix of vectors and scalars.
type stream struct {
	element
	field         operand.Mem
	pointer, step reg.GPVirtual
}

// frame is the function being emitted.
type frame struct {
	*generator
	block   operand.Mem
	row     reg.GPVirtual
	left    reg.GPVirtual // lanes of the row still to do
	tail    condition     // the lanes in a row's last, partial vector
	stack   reg.GPVirtual // aligned room for a vector for each source, and one more
	sources []stream
	ahead   stream
}

func (g *generator) label() string {
	g.labels++
	return fmt.Sprintf("l%d", g.labels)
}

// function emits a primitive that calls body to emit the work on one row.
func (g *generator) function(name string, dst element, sources []element, body func(f *frame, dst stream)) {
	typ := choice(name == "random", dst, sources[len(sources)-1]).name
	symbol := strings.ReplaceAll(name, "_", "") + typ + strings.ToUpper(g.level)
	fmt.Fprintf(g.entries, "{%q, %s}: %s,\n", name, typ, symbol)
	fmt.Fprintf(&declarations, "\n//go:noescape\nfunc %s(b *Block)\n", symbol)
	g.labels, g.held = 0, nil
	build.TEXT(symbol, attr.NOSPLIT, "func(b *byte)") // *Block, of which avo knows nothing
	f := &frame{generator: g, row: build.GP64(), left: build.GP64(), stack: build.GP64()}
	f.block = operand.Mem{Base: build.Load(build.Param("b"), build.GP64())}
	build.LEAQ(build.AllocLocal((len(sources)+2)*64).Offset(63), f.stack)
	build.ANDQ(operand.I8(-64), f.stack)
	for i, e := range sources {
		f.sources = append(f.sources, f.open(e, blockSrc+i*operandSize))
	}
	f.ahead = f.open(g.lane, blockAhead)
	f.makeTail()

	build.XORQ(f.row, f.row)
	build.JMP(operand.LabelRef("constants")) // which are known only once the body is emitted
	build.Label("row")
	out := stream{element: dst, field: f.block.Offset(blockDst), pointer: build.GP64()}
	f.seek(out)
	f.seek(f.ahead)
	for i, s := range f.sources {
		f.seek(s)
		f.spread(s, i)
	}
	build.MOVQ(f.block.Offset(blockN), f.left)
	body(f, out)
	build.INCQ(f.row)
	build.CMPQ(f.row, f.block.Offset(blockRows))
	build.JLT(operand.LabelRef("row"))
	build.VZEROUPPER()
	build.RET()

	build.Label("constants")
	for _, c := range g.held {
		g.broadcast(c)
	}
	build.JMP(operand.LabelRef("row"))
	for _, declare := range pending {
		declare()
	}
	pending = nil
}

// window is 32 bytes of ones and then 32 of zeros, from which AVX2 reads a tail's mask.
var window = func() operand.Mem {
	memory := build.GLOBL("window", attr.RODATA|attr.NOPTR)
	for i := range 8 {
		build.DATA(8*i, choice(i < 4, ^operand.U64(0), 0))
	}
	return memory
}()

func (f *frame) makeTail() {
	count, scratch := build.GP64(), build.GP64()
	build.MOVQ(f.block.Offset(blockN), count)
	build.ANDQ(operand.U8(f.lanes()-1), count)
	if f.wide {
		f.tail = build.K()
		build.XORQ(scratch, scratch)
		build.BTSQ(count, scratch)
		build.DECQ(scratch)
		build.KMOVW(scratch.As32(), f.tail)
		return
	}
	f.tail = f.vector()
	build.LEAQ(window.Offset(32), scratch)
	build.NEGQ(count)
	build.VMOVUPS(operand.Mem{Base: scratch, Index: count, Scale: uint8(f.lane.size)}, f.tail)
}

func (f *frame) open(e element, field int) stream {
	s := stream{e, f.block.Offset(field), build.GP64(), build.GP64()}
	build.IMUL3Q(operand.U8(f.lanes()), s.field.Offset(operandLane), s.step)
	return s
}

func (f *frame) seek(s stream) {
	build.MOVQ(f.row, s.pointer)
	build.IMULQ(s.field.Offset(operandRow), s.pointer)
	build.ADDQ(s.field, s.pointer)
}

func (f *frame) spread(s stream, slot int) {
	done, v := f.label(), f.vector()
	build.TESTQ(s.step, s.step)
	build.JNZ(operand.LabelRef(done))
	bySize(s.element, build.VPBROADCASTB, build.VPBROADCASTW, build.VBROADCASTSS, build.VBROADCASTSD)(operand.Mem{Base: s.pointer}, v)
	build.LEAQ(operand.Mem{Base: f.stack, Disp: 64 * (slot + 1)}, s.pointer)
	build.VMOVUPS(v, operand.Mem{Base: s.pointer})
	build.Label(done)
}

// move copies the lanes of a whole vector of elements, which fill only part of a register if they are narrow.
func (f *frame) move(e element, from, to operand.Op) {
	switch e.size * f.lanes() {
	case 4:
		build.VMOVD(from, to)
	case 8:
		build.VMOVQ(from, to)
	default:
		build.VMOVUPS(from, to)
	}
}

// next loads a whole vector of each source, and moves past it.
func (f *frame) next() []vector {
	build.PREFETCHT0(operand.Mem{Base: f.ahead.pointer})
	build.ADDQ(f.ahead.step, f.ahead.pointer)
	var x []vector
	for _, s := range f.sources {
		v := f.register(s.element)
		f.move(s.element, operand.Mem{Base: s.pointer}, v)
		build.ADDQ(s.step, s.pointer)
		x = append(x, v)
	}
	return x
}

// last loads the tail of each source, touching no memory beyond it.
func (f *frame) last() []vector {
	var x []vector
	for _, s := range f.sources {
		v, from := f.register(s.element), operand.Mem{Base: s.pointer}
		switch {
		case f.wide:
			bySize(s.element, build.VMOVDQU8_Z, build.VMOVDQU16_Z, build.VMOVUPS_Z, build.VMOVUPD_Z)(from, f.tail, v)
		case s.size < f.lane.size:
			f.copyTail(s.element, f.stack, s.pointer)
			f.move(s.element, operand.Mem{Base: f.stack}, v)
		default:
			build.VMASKMOVPS(from, f.tail, v)
		}
		x = append(x, v)
	}
	return x
}

func (f *frame) storeLast(v vector, s stream) {
	to := operand.Mem{Base: s.pointer}
	switch {
	case f.wide:
		bySize(s.element, build.VMOVDQU8, build.VMOVDQU16, build.VMOVUPS, build.VMOVUPD)(v, f.tail, to)
	case s.size < f.lane.size:
		f.move(s.element, v, operand.Mem{Base: f.stack})
		f.copyTail(s.element, s.pointer, f.stack)
	default:
		build.VMASKMOVPS(v, f.tail, to)
	}
}

// bySize picks among the choices for elements of 1, 2, 4 and 8 bytes.
func bySize[T any](e element, choices ...T) T { return choices[bits.Len(uint(e.size))-1] }

// copyTail copies a tail of elements that are narrower than the lanes, for which AVX2 has no masked move.
func (f *frame) copyTail(e element, to, from reg.GPVirtual) {
	again, left, x := f.label(), build.GP64(), build.GP64()
	at := func(base reg.Register) operand.Mem {
		return operand.Mem{Base: base, Index: left, Scale: uint8(e.size), Disp: -e.size}
	}
	build.MOVQ(f.left, left)
	build.Label(again)
	bySize(e, build.MOVBLZX, build.MOVWLZX, build.MOVL)(at(from), x.As32())
	bySize(e, build.MOVB, build.MOVW, build.MOVL)(bySize(e, x.As8L(), x.As16(), x.As32()), at(to))
	build.DECQ(left)
	build.JNZ(operand.LabelRef(again))
}

// while repeats body for as long as the row has that many whole vectors left.
func (f *frame) while(vectors int, body func()) {
	again, done, lanes := f.label(), f.label(), operand.U8(vectors*f.lanes())
	build.SUBQ(lanes, f.left)
	build.JLT(operand.LabelRef(done))
	build.Label(again)
	body()
	build.SUBQ(lanes, f.left)
	build.JGE(operand.LabelRef(again))
	build.Label(done)
	build.ADDQ(lanes, f.left)
}

// ifTail runs body if the loop just before it left any lanes.
func (f *frame) ifTail(body func()) {
	done := f.label()
	build.JZ(operand.LabelRef(done))
	body()
	build.Label(done)
}

// long lists the primitives whose loops are too long to gain from unrolling.
var long = map[string]bool{
	"exp": true, "expsub": true, "sin": true, "cos": true, "log": true, "sigmoid": true, "tanh": true, "erf": true,
	"div": true, "sqrt": true, "rsqrt": true, "expm1": true, "log1p": true, "pow": true, "atan2": true, "random": true,
}

func (g *generator) pointwise(name string, dst element, sources []element, formula func([]vector) vector) {
	g.function(name, dst, sources, func(f *frame, out stream) {
		for _, vectors := range choice(long[name], []int{1}, []int{4, 1}) {
			f.while(vectors, func() {
				size := f.lanes() * dst.size
				for i := range vectors {
					f.move(dst, formula(f.next()), operand.Mem{Base: out.pointer, Disp: i * size})
				}
				build.ADDQ(operand.U32(vectors*size), out.pointer)
			})
		}
		f.ifTail(func() { f.storeLast(g.record(name, dst, sources, formula, f.last()), out) })
	})
}

// reduction folds each row into four vectors of totals by step, and those into one number by combine. They start with the bits of identity.
func (g *generator) reduction(name string, arity int, identity uint64, combine func(a, b vector) vector, step func(total vector, x []vector) vector) {
	g.function(name, g.lane, []element{g.lane, g.lane}[:arity], func(f *frame, out stream) {
		start := g.bits(identity)
		totals := []vector{g.clone(start), g.clone(start), g.clone(start), g.clone(start)}
		for _, vectors := range []int{4, 1} {
			f.while(vectors, func() {
				for _, total := range totals[:vectors] {
					build.VMOVAPS(step(total, f.next()), total)
				}
			})
		}
		f.ifTail(func() { build.VMOVAPS(g.choose(f.tail, step(totals[1], f.last()), totals[1]), totals[1]) })
		total := combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]))
		for bytes := g.bytes() / 2; bytes >= g.lane.size; bytes /= 2 {
			total = combine(total, g.exchange(total, bytes))
		}
		typed(g, build.VMOVSS, build.VMOVSD)(total.AsX(), operand.Mem{Base: out.pointer})
	})
}

// reversal emits the primitive that reads each row from its end.
func (g *generator) reversal() {
	g.function("reverse", g.lane, []element{g.lane}, func(f *frame, out stream) {
		x, length := f.sources[0], build.GP64()
		lane, from, to := x.field.Offset(operandLane), operand.Mem{Base: x.pointer}, operand.Mem{Base: out.pointer}
		build.MOVQ(f.left, length)
		build.IMULQ(lane, length)
		build.ADDQ(length, x.pointer)
		row := build.GP64()
		build.MOVQ(x.field.Offset(operandRow), row)
		for _, vectors := range []int{4, 1} {
			f.while(vectors, func() {
				for i := range vectors {
					build.SUBQ(x.step, x.pointer)
					if i*g.bytes()%64 == 0 { // the processor does not foresee the jump to the end of the next row
						build.PREFETCHT0(from.Idx(row, 1))
					}
					build.VMOVUPS(g.reversed(from), to.Offset(i*g.bytes()))
				}
				build.ADDQ(operand.U32(vectors*g.bytes()), out.pointer)
			})
		}
		f.ifTail(func() {
			again, v, move := f.label(), build.XMM(), typed(g, build.VMOVSS, build.VMOVSD)
			build.Label(again)
			build.SUBQ(lane, x.pointer)
			move(from, v)
			move(v, to)
			build.ADDQ(operand.U8(g.lane.size), out.pointer)
			build.DECQ(f.left)
			build.JNZ(operand.LabelRef(again))
		})
	})
}

// reversed loads a vector with its lanes in the opposite order: first within each 16 bytes, and then among those.
func (g *generator) reversed(from operand.Mem) vector {
	const fours, pairs = operand.U8(0b00_01_10_11), operand.U8(0b01_00_11_10)
	x := g.apply(build.VPERMILPS, from, typed(g, fours, pairs))
	if g.wide {
		return g.apply(build.VSHUFF32X4, x, x, fours)
	}
	build.VPERM2F128(operand.U8(1), x, x, x)
	return x
}

// exchange swaps neighbouring groups of that many bytes.
func (g *generator) exchange(x vector, bytes int) vector {
	const pairs, neighbours = operand.U8(0b01_00_11_10), operand.U8(0b10_11_00_01)
	switch {
	case bytes < 16:
		return g.apply(build.VPERMILPS, x, choice(bytes == 8, pairs, neighbours))
	case g.wide:
		return g.apply(build.VSHUFF32X4, x, x, choice(bytes == 32, pairs, neighbours))
	}
	return g.apply(build.VPERMPD, x, pairs)
}
