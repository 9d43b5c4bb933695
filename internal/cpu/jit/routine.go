package jit

import (
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/vec"
)

// Limits of one loop.
const (
	MaxOperands = 48
	// maxUnroll is the most vectors that a loop works on side by side, to hide the latency of each one's instructions.
	maxUnroll = 4
	maxSpills = 128
	slotBytes = 64
)

// Frame is the work of one call: Rows > 0 rows, whose length Routine.Fit sets. Rows are done in order, and lanes are neighbours.
type Frame struct {
	Rows     int
	Operands [MaxOperands]vec.Operand
	unrolled int      // the lanes of a row before its ending
	tail     [8]int32 // the lanes of its partial vector: masks in AVX2, and bits of the first in AVX-512
	spills   [(maxSpills + 1) * slotBytes]byte
}

// The offsets that generated code uses.
const (
	frameRows, frameUnrolled   = int(unsafe.Offsetof(Frame{}.Rows)), int(unsafe.Offsetof(Frame{}.unrolled))
	frameOperands, frameSpills = int(unsafe.Offsetof(Frame{}.Operands)), int(unsafe.Offsetof(Frame{}.spills))
	frameTail                  = int(unsafe.Offsetof(Frame{}.tail))
	operandRow, operandSize    = int(unsafe.Offsetof(vec.Operand{}.Row)), int(unsafe.Sizeof(vec.Operand{}))
)

// Form is what a routine assumes of its frames.
type Form struct {
	Ending Ending
	OneRow uint64 // a bit for each operand that need not move on from row to row
}

// Ending is how a row ends, which is all that a routine assumes of its length.
type Ending struct {
	vectors uint8 // beyond a multiple of maxUnroll
	partial bool  // the row does not fill the last
	short   bool  // it has no more than maxUnroll
	// AVX2's masked stores are slow, so there the last vector of a short row is moved back by the lanes that it lacks.
	// That does no harm beside the vector that it overlaps: both are loaded before either is stored.
	overlap uint8
}

// EndingOf returns the ending of a row of n lanes.
func EndingOf(level isa.Level, n int) Ending {
	shift := bits.TrailingZeros(uint(Lanes(level)))
	vectors := (n-1)>>shift + 1
	e := Ending{vectors: uint8(vectors % maxUnroll), partial: vectors<<shift != n, short: vectors <= maxUnroll}
	if level == isa.AVX2 && e.short && vectors > 1 {
		e.overlap = uint8(vectors<<shift - n)
	}
	return e
}

// vectorsAfter returns how many vectors are left to do after those that go unroll at a time, a power of two.
func (e Ending) vectorsAfter(unroll int) int {
	if e.partial || e.short {
		return (int(e.vectors)-1)&(unroll-1) + 1
	}
	return int(e.vectors) & (unroll - 1)
}

// Routine is a loop in executable memory, which is freed with it.
type Routine struct {
	entry       *byte
	lanes, last int // in a vector, and in the vectors of a row's ending
}

// Compile returns the loop for frames of one form. It returns nil if too many
// values are live at once, or if the system does not let a program run code that it has written.
func (b *Builder) Compile(level isa.Level, form Form) *Routine {
	for unroll := maxUnroll; unroll > 0; unroll /= 2 {
		l := generate(b.code, level, unroll, form, nil)
		// A few spills cost less than waiting for each instruction's result.
		if l.mostSlots > maxSpills || unroll > 1 && 6*l.mostSpills > unroll*len(b.code) {
			continue
		}
		if resident := l.residents(b.code, form); len(resident) > 0 {
			l = generate(b.code, level, unroll, form, resident)
		}
		memory := install(l.bytes)
		if memory == nil {
			return nil
		}
		r := &Routine{&memory[l.entry], Lanes(level), Lanes(level) * form.Ending.vectorsAfter(unroll)}
		runtime.AddCleanup(r, uninstall, memory)
		return r
	}
	return nil
}

var tails = [16]int32{-1, -1, -1, -1, -1, -1, -1, -1}

// Fit gives the rows of f a length n > 0, which has the routine's ending.
func (r *Routine) Fit(f *Frame, n int) {
	missing := -n & (r.lanes - 1)
	if f.unrolled = n + missing - r.last; r.lanes == len(f.tail) {
		f.tail = [8]int32(tails[missing:])
	} else {
		f.tail[0] = 0xffff >> missing
	}
}

// Run does the work of f, and spoils its Rows and the addresses of its Operands.
func (r *Routine) Run(f *Frame) {
	call(r.entry, f)
	runtime.KeepAlive(r)
}
