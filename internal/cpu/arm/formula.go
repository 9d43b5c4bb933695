package arm

import (
	"maps"
	"math"
	"slices"
)

// Value is a vector in a Formula.
type Value int

// Formula is straight-line work on vectors, which is emitted for several at once, an instruction for each in turn.
// That hides the wait for each result. Constants are loaded where they are used, which takes none of the vector units' time.
type Formula struct {
	Size  int // of a lane, for the methods that take none
	steps []step
}

type stepKind int

const (
	computed stepKind = iota
	constant
	held // in registers that the formula does not own
	loaded
	stored
)

type step struct {
	kind  stepKind
	instr Instr
	args  []Value
	bits  uint64  // of a constant
	into  []V     // where the result must be, by copy
	bytes int     // that are loaded or stored
	at    Address // of the first copy's; the others' follow
}

func (p *Formula) add(s step) Value {
	p.steps = append(p.steps, s)
	return Value(len(p.steps) - 1)
}

// Emit adds an instruction. If that reads its destination, the first argument is what it reads.
func (p *Formula) Emit(i Instr, args ...Value) Value { return p.add(step{instr: i, args: args}) }

// Do is Emit for the formula's lanes.
func (p *Formula) Do(op Op, args ...Value) Value { return p.Emit(op(p.Size), args...) }

// Bits returns a vector with the same bits in every lane.
func (p *Formula) Bits(bits uint64) Value {
	if p.Size == 4 {
		bits = bits&math.MaxUint32 | bits<<32
	}
	return p.add(step{kind: constant, bits: bits})
}

// Number returns a vector with the same float in every lane.
func (p *Formula) Number(x float64) Value {
	if p.Size == 4 {
		return p.Bits(uint64(math.Float32bits(float32(x))))
	}
	return p.Bits(math.Float64bits(x))
}

// Held returns what a register holds: one for each copy.
func (p *Formula) Held(vs []V) Value { return p.add(step{kind: held, into: vs}) }

// Keep has the instruction that computes x leave it in registers, which it may read only as its first argument if it reads its destination.
func (p *Formula) Keep(x Value, vs []V) { p.steps[x].into = vs }

// Load returns the first bytes of a vector from memory.
func (p *Formula) Load(bytes int, at Address) Value {
	return p.add(step{kind: loaded, bytes: bytes, at: at})
}

// Store writes the first bytes of x.
func (p *Formula) Store(x Value, bytes int, at Address) {
	p.add(step{kind: stored, args: []Value{x}, bytes: bytes, at: at})
}

// Choose takes the bits of yes where those of condition are set, and of no elsewhere.
func (p *Formula) Choose(condition, yes, no Value) Value { return p.Do(BIT, no, yes, condition) }

// ToBFloat16 rounds lanes of float32 to the nearest, ties to even, into the lower half. A NaN stays one.
func (p *Formula) ToBFloat16(x Value) Value {
	odd := p.Do(AND, p.Emit(USHR(4, 16), x), p.Bits(1))
	rounded := p.Do(ADD, p.Do(ADD, x, p.Bits(0x7fff)), odd)
	return p.Emit(highHalves, p.Choose(p.Do(FCMEQ, x, x), rounded, p.Do(ORR, x, p.Bits(0x40<<16))))
}

// Compute emits that many copies of a formula, using the registers from first on. It panics if those are too few.
func (f *File) Compute(p *Formula, copies int, first V) {
	a := allocator{File: f, Formula: p, copies: copies, free: Vectors(first, 32-int(first)), places: map[Value][]V{}, lastUse: map[Value]Value{}}
	for i, s := range p.steps {
		for _, arg := range append(slices.Clone(s.args), Value(i)) {
			a.lastUse[arg] = Value(i)
		}
	}
	for i, s := range p.steps {
		a.emit(Value(i), s)
	}
}

type allocator struct {
	*File
	*Formula
	copies  int
	free    []V
	places  map[Value][]V // by copy
	lastUse map[Value]Value
}

func (a *allocator) take(count int) []V {
	if len(a.free) < count {
		panic("a formula needs more registers than there are")
	}
	taken := slices.Clone(a.free[:count])
	a.free = a.free[count:]
	return taken
}

// owns reports whether x is in registers that were taken for it.
func (a *allocator) owns(x Value) bool { return a.steps[x].kind != constant && a.steps[x].into == nil }

// release frees the registers of the values whose last use is now.
func (a *allocator) release(now Value) {
	for _, x := range slices.Sorted(maps.Keys(a.places)) {
		if a.steps[x].kind == constant {
			a.free = append(a.free, a.places[x][0])
		} else if a.lastUse[x] > now {
			continue
		} else if a.owns(x) {
			a.free = append(a.free, a.places[x]...)
		}
		delete(a.places, x)
	}
}

func (a *allocator) materialize(v V, x Value) {
	if bits := a.steps[x].bits; bits == 0 {
		a.Zero(v)
	} else {
		a.LoadVector(v, a.constant(bits))
	}
}

// placeOf returns the registers of x, by copy. The copies share that of a constant.
func (a *allocator) placeOf(x Value) []V {
	if a.places[x] == nil {
		a.places[x] = slices.Repeat(a.take(1), a.copies)
		a.materialize(a.places[x][0], x)
	}
	return a.places[x]
}

func (a *allocator) emit(now Value, s step) {
	defer a.release(now)
	access := func(d Direction, vs []V) {
		if s.bytes == 16 {
			a.AccessAll(d, vs, s.at)
			return
		}
		for i, v := range vs {
			a.Access(d, s.bytes, v, s.at.Base.At(s.at.Offset+i*s.bytes))
		}
	}
	switch s.kind {
	case held:
		a.places[now] = s.into
	case loaded:
		a.places[now] = a.take(a.copies)
		access(Load, a.places[now])
	case stored:
		access(Store, a.placeOf(s.args[0]))
	case computed:
		a.compute(now, s)
	}
}

func (a *allocator) compute(now Value, s step) {
	args := s.args
	if s.instr.tied {
		args = args[1:]
	}
	var operands [][]V
	for _, arg := range args {
		operands = append(operands, a.placeOf(arg))
	}
	dst, first := s.into, s.args[0]
	var prior []V // what a tied destination starts as, unless that is a constant
	if a.steps[first].kind != constant {
		prior = a.places[first]
	}
	if dst == nil && a.owns(first) && a.lastUse[first] == now {
		dst = prior
		delete(a.places, first)
	} else if dst == nil {
		dst = a.take(a.copies)
	}
	a.places[now] = dst
	for i := range a.copies {
		if s.instr.tied && prior == nil {
			a.materialize(dst[i], first)
		} else if s.instr.tied {
			a.Move(dst[i], prior[i])
		}
		var vs []V
		for _, operand := range operands {
			vs = append(vs, operand[i])
		}
		a.Op(s.instr, dst[i], vs...)
	}
}
