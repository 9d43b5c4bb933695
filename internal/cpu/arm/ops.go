package arm

import (
	"fmt"
	"math/bits"
)

// Instr is an instruction on vectors, but for its registers.
type Instr struct {
	bits   uint32
	format string // of the destination's number, and then the operands'
	tied   bool   // it reads its destination too
}

// Op is an instruction for lanes of any size in bytes.
type Op func(size int) Instr

func log2(size int) uint32 { return uint32(bits.TrailingZeros(uint(size))) }

func letter(size int) string { return "bhsdq"[log2(size):][:1] }

// arrangement spells the lanes of that many bytes of a register.
func arrangement(size, bytes int) string { return fmt.Sprint(bytes/size, letter(size)) }

func alike(name string, operands, size int) string {
	operand := "v%d." + arrangement(size, 16)
	format := name + " " + operand
	for range operands {
		format += ", " + operand
	}
	return format
}

func onFloats(name string, operands int, bits uint32) Op {
	return func(size int) Instr {
		return Instr{bits: bits | uint32(size/8)<<22, format: alike(name, operands, size)}
	}
}

func onIntegers(name string, operands int, bits uint32) Op {
	return func(size int) Instr { return Instr{bits: bits | log2(size)<<22, format: alike(name, operands, size)} }
}

func onBits(name string, operands int, bits uint32) Op {
	return func(int) Instr { return Instr{bits: bits, format: alike(name, operands, 1)} }
}

func tied(op Op) Op {
	return func(size int) Instr {
		i := op(size)
		i.tied = true
		return i
	}
}

func suffixed(op Op, suffix string) Op {
	return func(size int) Instr {
		i := op(size)
		i.format += suffix
		return i
	}
}

// byLane is an instruction whose last operand is one lane of a register.
func byLane(name string, bits uint32, size, lane int) Instr {
	at := uint32(lane * size / 4) // in units of 4 bytes
	return Instr{bits: bits | uint32(size/8)<<22 | at&1<<21 | at>>1<<11, format: fmt.Sprintf("%s, v%%d.%s[%d]", alike(name, 1, size), letter(size), lane)}
}

// FMLALane adds the product of a vector and one lane of another.
func FMLALane(size, lane int) Instr {
	i := byLane("fmla", 0x4f801000, size, lane)
	i.tied = true
	return i
}

// FMULLane multiplies a vector by one lane of another.
func FMULLane(size, lane int) Instr { return byLane("fmul", 0x4f809000, size, lane) }

// The instructions, by Arm's names.
var (
	FADD   = onFloats("fadd", 2, 0x4e20d400)
	FSUB   = onFloats("fsub", 2, 0x4ea0d400)
	FMUL   = onFloats("fmul", 2, 0x6e20dc00)
	FDIV   = onFloats("fdiv", 2, 0x6e20fc00)
	FMAX   = onFloats("fmax", 2, 0x4e20f400)
	FMIN   = onFloats("fmin", 2, 0x4ea0f400)
	FMLA   = tied(onFloats("fmla", 2, 0x4e20cc00))
	FMLS   = tied(onFloats("fmls", 2, 0x4ea0cc00))
	FADDP  = onFloats("faddp", 2, 0x6e20d400)
	FCMEQ  = onFloats("fcmeq", 2, 0x4e20e400)
	FCMGE  = onFloats("fcmge", 2, 0x6e20e400)
	FCMGT  = onFloats("fcmgt", 2, 0x6ea0e400)
	FABS   = onFloats("fabs", 1, 0x4ea0f800)
	FNEG   = onFloats("fneg", 1, 0x6ea0f800)
	FSQRT  = onFloats("fsqrt", 1, 0x6ea1f800)
	FRINTN = onFloats("frintn", 1, 0x4e218800)
	FRINTM = onFloats("frintm", 1, 0x4e219800)
	SCVTF  = onFloats("scvtf", 1, 0x4e21d800)
	FCVTZS = onFloats("fcvtzs", 1, 0x4ea1b800)

	ADD      = onIntegers("add", 2, 0x4e208400)
	SUB      = onIntegers("sub", 2, 0x6e208400)
	ABS      = onIntegers("abs", 1, 0x4e20b800)
	NEG      = onIntegers("neg", 1, 0x6e20b800)
	CMEQ     = onIntegers("cmeq", 2, 0x6e208c00)
	CMTST    = onIntegers("cmtst", 2, 0x4e208c00)
	CMGE     = onIntegers("cmge", 2, 0x4e203c00)
	CMGT     = onIntegers("cmgt", 2, 0x4e203400)
	CMLTZero = suffixed(onIntegers("cmlt", 1, 0x4e20a800), ", #0")
	TRN1     = onIntegers("trn1", 2, 0x4e002800)
	TRN2     = onIntegers("trn2", 2, 0x4e006800)
	ZIP1     = onIntegers("zip1", 2, 0x4e003800)
	ZIP2     = onIntegers("zip2", 2, 0x4e007800)
	REV64    = onIntegers("rev64", 1, 0x4e200800)

	AND     = onBits("and", 2, 0x4e201c00)
	BIC     = onBits("bic", 2, 0x4e601c00)
	ORR     = onBits("orr", 2, 0x4ea01c00)
	EOR     = onBits("eor", 2, 0x6e201c00)
	MVN     = onBits("mvn", 1, 0x6e205800)
	BIT     = tied(onBits("bit", 2, 0x6ea01c00))
	EXTHalf = suffixed(onBits("ext", 2, 0x6e004000), ", #8")
)

// TBL looks each byte of its second operand up in its first.
var TBL = Instr{bits: 0x4e000000, format: "tbl v%d.16b, {v%d.16b}, v%d.16b"}

// SHL shifts each lane left.
func SHL(size, by int) Instr {
	return Instr{bits: 0x4f005400 | uint32(8*size+by)<<16, format: fmt.Sprint(alike("shl", 1, size), ", #", by)}
}

// USHR shifts each lane right, with zeros.
func USHR(size, by int) Instr {
	return Instr{bits: 0x6f000400 | uint32(16*size-by)<<16, format: fmt.Sprint(alike("ushr", 1, size), ", #", by)}
}

// widening is an instruction that doubles lanes of a size, from a half of its operand.
func widening(name string, size int, upper bool, bits uint32, suffix string) Instr {
	from := arrangement(size, 8)
	if upper {
		name, from, bits = name+"2", arrangement(size, 16), bits|1<<30
	}
	return Instr{bits: bits, format: fmt.Sprintf("%s v%%d.%s, v%%d.%s%s", name, arrangement(2*size, 16), from, suffix)}
}

// SXTL widens the signed integers in the lower half.
func SXTL(size int) Instr { return widening("sxtl", size, false, 0x0f00a400|uint32(8*size)<<16, "") }

// UXTL widens the unsigned integers in the lower half.
func UXTL(size int) Instr { return widening("uxtl", size, false, 0x2f00a400|uint32(8*size)<<16, "") }

// FCVTL widens the floats in a half.
func FCVTL(size int, upper bool) Instr {
	return widening("fcvtl", size, upper, 0x0e217800|uint32(size/4)<<22, "")
}

// FromBFloat16 widens the bfloat16 in a half.
func FromBFloat16(upper bool) Instr { return widening("shll", 2, upper, 0x2e613800, ", #16") }

// narrowing is an instruction that halves lanes to a size, into the lower half.
func narrowing(name string, size int, bits uint32, suffix string) Instr {
	return Instr{bits: bits, format: fmt.Sprintf("%s v%%d.%s, v%%d.%s%s", name, arrangement(size, 8), arrangement(2*size, 16), suffix)}
}

// XTN keeps the low bytes of each lane.
func XTN(size int) Instr { return narrowing("xtn", size, 0x0e212800|log2(size)<<22, "") }

// FCVTN rounds floats to half their size.
func FCVTN(size int) Instr { return narrowing("fcvtn", size, 0x0e216800|uint32(size/4)<<22, "") }

var highHalves = narrowing("shrn", 2, 0x0f108400, ", #16")

// Op emits an instruction.
func (f *File) Op(i Instr, dst V, operands ...V) {
	word, numbers := i.bits|uint32(dst), []any{dst}
	for n, v := range operands {
		word, numbers = word|uint32(v)<<[]int{5, 16}[n], append(numbers, v)
	}
	f.word(word, i.format, numbers...)
}

// Move copies a register.
func (f *File) Move(dst, src V) {
	if dst != src {
		f.Op(ORR(1), dst, src, src)
	}
}

// Zero clears a register.
func (f *File) Zero(v V) { f.word(0x6f00e400|uint32(v), "movi v%d.2d, #0", v) }
