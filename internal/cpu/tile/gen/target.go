package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"   //nolint:revive // so that the code reads as assembly
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

const cacheLine = 64

// element is a type of number in memory.
type element struct {
	name string
	size int
}

var (
	f32  = element{"F32", 4}
	f64  = element{"F64", 8}
	bf16 = element{"BF16", 2}
	f16  = element{"F16", 2}
)

// wide returns the type in which e is computed.
func (e element) wide() element {
	if e == f64 {
		return f64
	}
	return f32
}

// target is a width of vector and the type of its lanes.
type target struct {
	bytes int
	element
}

func (t target) avx512() bool { return t.bytes == 64 }

func (t target) lanes() int { return t.bytes / t.size }

// begin starts a routine whose one argument is a struct with these fields.
func (t target) begin(name, fields string) {
	level := map[int]string{32: "AVX2", 64: "AVX512"}[t.bytes]
	TEXT(name+level, NOSPLIT, "func(x struct{"+fields+"})")
}

func end() {
	VZEROUPPER()
	RET()
}

// field returns the place of a field of the argument, or of a field of that field.
func field(path ...string) Mem {
	part := Param("x")
	for _, name := range path {
		part = part.Field(name)
	}
	basic, err := part.Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}

// loaded returns a new register that holds the operand's value.
func loaded(from Op) reg.GPVirtual {
	r := GP64()
	MOVQ(from, r)
	return r
}

// advance adds one field of the argument to another.
func advance(pointer, step string) { ADDQ(loaded(field(step)), field(pointer)) }

// strided returns a function for the address base + i·stride, with i below 8.
func strided(base, stride reg.Register, count int) func(i int) Mem {
	odd := map[int]reg.Register{1: stride}
	for i := 3; i < count; i += 2 {
		odd[i] = GP64()
		LEAQ(Mem{Base: odd[i-2], Index: stride, Scale: 2}, odd[i])
	}
	return func(i int) Mem {
		if i == 0 {
			return Mem{Base: base}
		}
		power := i & -i
		return Mem{Base: base, Index: odd[i/power], Scale: uint8(power)}
	}
}

func imm(n int) Constant {
	if n >= 0 && n < 128 {
		return U8(n)
	}
	return I32(n)
}

var labels int

// newLabel returns a label that no other has.
func newLabel(name string) LabelRef {
	labels++
	return LabelRef(fmt.Sprint(name, labels))
}

func place(l LabelRef) { Label(string(l)) }

// here places a new label.
func here(name string) LabelRef {
	l := newLabel(name)
	place(l)
	return l
}

// repeat runs body as many times as count holds, which is at least 1, and leaves count at 0.
func repeat(count Op, body func()) {
	top := here("repeat")
	body()
	DECQ(count)
	JNZ(top)
}

// unlessZero runs body if the operand is not 0.
func unlessZero(flag Op, body func()) {
	skip := newLabel("skip")
	CMPQ(flag, imm(0))
	JEQ(skip)
	body()
	place(skip)
}

// vector returns a new virtual register.
func (t target) vector() reg.VecVirtual {
	if t.avx512() {
		return ZMM()
	}
	return YMM()
}

// register returns the physical register of that number and the given bytes.
func register(number, bytes int) reg.Register {
	return reg.Vector.Lookup(reg.Index(number), map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[bytes])
}

func (t target) register(number int) reg.Register { return register(number, t.bytes) }

func pick[F any](t target, single, double F) F {
	if t.element == f64 {
		return double
	}
	return single
}

func (t target) add(ops ...Op)       { pick(t, VADDPS, VADDPD)(ops...) }
func (t target) mul(ops ...Op)       { pick(t, VMULPS, VMULPD)(ops...) }
func (t target) fma(ops ...Op)       { pick(t, VFMADD231PS, VFMADD231PD)(ops...) }
func (t target) broadcast(ops ...Op) { pick(t, VBROADCASTSS, VBROADCASTSD)(ops...) }
func (t target) maskMove(a, b, c Op) { pick(t, VMASKMOVPS, VMASKMOVPD)(a, b, c) }

func zero(v Op) { VXORPS(v, v, v) }

// factor returns a place that holds a copy of a float64 field of the argument in the target's type.
func (t target) factor(name string) Mem {
	VMOVSD(field(name), reg.X0)
	if t.element == f32 {
		VCVTSD2SS(reg.X0, reg.X0, reg.X0)
	}
	local := AllocLocal(8)
	VMOVSD(reg.X0, local)
	return local
}

// load fills a vector from elements of type e.
func (t target) load(e element, from Mem, to Op) {
	switch e {
	case bf16:
		VPMOVZXWD(from, to)
		VPSLLD(U8(16), to, to)
	case f16:
		VCVTPH2PS(from, to)
	default:
		VMOVUPS(from, to)
	}
}

var tables = map[string]Mem{}

// table returns read-only data, which is written once for each name.
func table(name string, words ...uint64) Mem {
	if _, written := tables[name]; !written {
		tables[name] = GLOBL(name, RODATA|NOPTR)
		for i, word := range words {
			DATA(8*i, U64(word))
		}
	}
	return tables[name]
}

// edge returns a table of a vector of ones between two of zeros. A load across either border makes a mask.
func edge() reg.Register {
	words := make([]uint64, 24)
	for i := range 8 {
		words[8+i] = math.MaxUint64
	}
	address := GP64()
	LEAQ(table("edge", words...), address)
	return address
}

// firstLanes returns the place of a mask of the first count lanes.
func (t target) firstLanes(count Op) Mem {
	negative := loaded(count)
	NEGQ(negative)
	return Mem{Base: edge(), Index: negative, Scale: uint8(t.size), Disp: 2 * cacheLine}
}

// lastLanes returns the place of a mask of the last count lanes.
func (t target) lastLanes(count reg.Register) Mem {
	return Mem{Base: edge(), Index: count, Scale: uint8(t.size), Disp: cacheLine - t.bytes}
}

// constant returns an operand with these 32 bits in every lane. AVX2 has too few registers to keep it in one.
func (t target) constant(bits uint32) Op {
	word := uint64(bits)<<32 | uint64(bits)
	data := table(fmt.Sprintf("x%08x", bits), word, word, word, word)
	if !t.avx512() {
		return data
	}
	v := ZMM()
	VBROADCASTSS(data, v)
	return v
}

func (t target) float(x float32) Op { return t.constant(math.Float32bits(x)) }
