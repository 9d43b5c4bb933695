package jit

import (
	"runtime"
	"unsafe"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/vec"
)

// Limits of one loop.
const (
	MaxOperands = 48
	// MaxUnroll is the most vectors that a loop works on side by side, to hide the latency of each one's instructions.
	MaxUnroll = 4
	maxSpills = 128
	slotBytes = 64
)

// Frame is the work of one call: Rows > 0 rows of N > 0 lanes. Rows are done in order, and lanes are neighbours.
type Frame struct {
	Rows, N  int
	Operands [MaxOperands]vec.Operand
	spills   [(maxSpills + 1) * slotBytes]byte
}

// The offsets that generated code uses.
const (
	frameRows, frameN          = int(unsafe.Offsetof(Frame{}.Rows)), int(unsafe.Offsetof(Frame{}.N))
	frameOperands, frameSpills = int(unsafe.Offsetof(Frame{}.Operands)), int(unsafe.Offsetof(Frame{}.spills))
	operandRow, operandSize    = int(unsafe.Offsetof(vec.Operand{}.Row)), int(unsafe.Sizeof(vec.Operand{}))
)

// Routine is a loop in executable memory, which is freed with it.
type Routine struct{ entry *byte }

// Compile returns the loop, for rows whose length is a multiple of unroll vectors, a power of two. It returns nil
// if too many values are live at once, or if the system does not let a program run code that it has written.
func (b *Builder) Compile(level isa.Level, unroll int) *Routine {
	for ; unroll > 0; unroll /= 2 {
		l := generate(b.code, level, unroll)
		// A few spills cost less than waiting for each instruction's result.
		if l.slots > maxSpills || unroll > 1 && 6*l.spills > unroll*len(b.code) {
			continue
		}
		memory := install(l.bytes)
		if memory == nil {
			return nil
		}
		r := &Routine{&memory[l.entry]}
		runtime.AddCleanup(r, uninstall, memory)
		return r
	}
	return nil
}

// Run does the work of f, and uses up its Rows and the addresses of its Operands.
func (r *Routine) Run(f *Frame) {
	call(r.entry, f)
	runtime.KeepAlive(r)
}
