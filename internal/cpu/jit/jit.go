// Package jit joins pointwise primitives of package vec into one loop of x86 machine code, which keeps
// their intermediate values in registers. It inlines the formulas from which the primitives
// themselves are generated, so a Routine gives their results to the bit.
//
// All lanes have 32 bits, and a row is a whole number of vectors. A caller runs anything else on the primitives.
package jit

import (
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/vec"
)

// Value is the result of an instruction, named by that instruction's place.
type Value int32

type op uint8

// The instructions. A condition is a mask register in AVX-512, and a vector in AVX2.
const (
	opBits   op = iota // the immediate, in every lane
	opRepeat           // the first lane of the row of operand number immediate, in every lane
	opLoad             // the lanes of that operand; in a formula, that source

	opStore // to operand number immediate
	opSqrt
	opRound     // in the mode immediate
	opShiftLeft // by immediate bits
	opShiftRight
	opSigns  // the condition that the highest bit is set
	opSpread // a condition, as a vector of masks

	opAdd
	opSub
	opMul
	opDiv
	opMax
	opMin
	opAnd
	opAndNot
	opOr
	opXor
	opPlus // of integers
	opMinus
	opScale   // a·2ᵇ
	opCompare // the condition that the predicate immediate holds

	opChoose // b where the condition c holds, else a
	opMulAdd
	opMulSub
	opNegMulAdd
)

type instr struct {
	op        op
	immediate uint32
	args      [3]Value
}

// operands returns the arguments that the instruction has.
func (in *instr) operands() []Value {
	switch {
	case in.op < opStore:
		return nil
	case in.op < opAdd:
		return in.args[:1]
	case in.op < opChoose:
		return in.args[:2]
	}
	return in.args[:]
}

// Formula is what a primitive computes: the result of its last instruction.
type Formula []instr

type key struct {
	name string
	typ  vec.Type
}

// Find returns the formula of the primitive that vec.Find would give, or nil if it has none.
func Find(level isa.Level, name string, t vec.Type) Formula {
	return [isa.Levels]map[key]Formula{isa.AVX2: avx2, isa.AVX512: avx512}[level][key{name, t}]
}

// Lanes returns the number of lanes in a vector.
func Lanes(level isa.Level) int {
	if level == isa.AVX512 {
		return 16
	}
	return 8
}

// Builder collects what a loop does to each lane, in order. The zero value is ready.
type Builder struct {
	code  []instr
	known map[instr]Value
}

func (b *Builder) append(in instr) Value {
	b.code = append(b.code, in)
	return Value(len(b.code) - 1)
}

// compute adds an instruction whose result depends on nothing but its arguments, unless it is there already.
func (b *Builder) compute(in instr) Value {
	if in.op == opSigns && b.code[in.args[0]].op == opSpread {
		return b.code[in.args[0]].args[0]
	}
	if v, ok := b.known[in]; ok {
		return v
	}
	if b.known == nil {
		b.known = map[instr]Value{}
	}
	b.known[in] = b.append(in)
	return b.known[in]
}

// Load returns the lanes that an operand has at this point.
func (b *Builder) Load(operand int) Value {
	return b.append(instr{op: opLoad, immediate: uint32(operand)})
}

// Repeat returns the first lane of an operand's row, which the loop must not store to, in every lane.
func (b *Builder) Repeat(operand int) Value {
	return b.compute(instr{op: opRepeat, immediate: uint32(operand)})
}

// Store writes v to the lanes of an operand.
func (b *Builder) Store(operand int, v Value) {
	b.append(instr{opStore, uint32(operand), [3]Value{v}})
}

// Apply returns the result of a formula.
func (b *Builder) Apply(f Formula, sources ...Value) Value {
	values := make([]Value, len(f))
	for i, in := range f {
		if in.op == opLoad {
			values[i] = sources[in.immediate]
			continue
		}
		for j, arg := range in.operands() {
			in.args[j] = values[arg]
		}
		values[i] = b.compute(in)
	}
	return values[len(f)-1]
}
