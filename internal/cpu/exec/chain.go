package exec

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/slate/slate/internal/cpu/jit"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

// chain is a run of steps in a Tiles loop that one routine of package jit can do, with the same bits.
// To the kernel that is no more than a narrower tile. A block that the routine cannot take is left to the steps.
type chain struct {
	length int     // of the run
	before []*step // its steps that need nothing from the routine, such as uniform ones
	joined []*step // the routine's
	after  []*step // folds

	// The routine's operands are its accesses, then the values that it is given, then those that later steps use.
	accesses, inputs, outputs []*step
	memory                    int // the offset of the outputs' rooms, which no other step shares

	compiling sync.Mutex
	routines  atomic.Pointer[[]routine]
}

// variant is what a routine assumes of a block.
type variant struct {
	repeated uint64 // the operands whose lanes are all the same
	unroll   int
}

type routine struct {
	variant
	*jit.Routine // nil if there is none to be had
}

const (
	// maxJoined bounds a routine's code and its live values.
	maxJoined = 96
	// maxVariants bounds the routines of a chain.
	maxVariants = 12
	// operandsOfStep is the most that one step adds to a routine's operands.
	operandsOfStep = 4
	laneBytes      = 4
)

// findChains marks the first step of each chain that has two pointwise steps or more.
func (c *plan) findChains() {
	for _, loop := range c.steps {
		for rest := loop.body; len(rest) > 0 && loop.kind >= kindLoop; {
			ch := c.longestChain(rest)
			if len(ch.joined)-len(ch.accesses) < 2 {
				rest = rest[1:]
				continue
			}
			ch.memory = c.memory
			c.memory += len(ch.outputs) * c.outputBytes()
			rest[0].chain, rest = ch, rest[ch.length:]
		}
	}
}

func (c *plan) outputBytes() int { return laneBytes*c.widest + cacheLine }

func (c *plan) formula(s *step) jit.Formula {
	return jit.Find(c.level, s.name, s.args[len(s.args)-1].typ)
}

// longestChain returns the chain that begins with the first of the steps.
func (c *plan) longestChain(steps []*step) *chain {
	ch := new(chain)
	stored := false
	for _, s := range steps {
		direct := s.lanes && jit.Holds(c.level, s.typ) && s.access != nil && !s.access.scatter
		switch {
		case len(ch.joined) == maxJoined || len(ch.accesses)+len(ch.inputs)+len(ch.outputs)+operandsOfStep > jit.MaxOperands:
			return ch
		case s.kind == kindLanes, !s.lanes && (s.kind == kindPointwise || s.kind == kindPlace || s.kind == kindLoad && !stored && !s.access.checked):
			ch.before = append(ch.before, s)
		case s.kind == kindFold:
			ch.after = append(ch.after, s)
		case s.lanes && s.kind == kindPointwise && c.formula(s) != nil:
			ch.join(s)
		// A store must not overtake a fold, which may read the tensor where it lies.
		case direct && s.kind == kindLoad, direct && s.kind == kindStore && len(ch.after) == 0:
			ch.join(s)
			ch.accesses, stored = append(ch.accesses, s), stored || s.kind == kindStore
		default:
			return ch
		}
		ch.length++
		ch.outputs = slices.DeleteFunc(ch.outputs, func(x *step) bool {
			return x.end <= s.time && !slices.ContainsFunc(ch.after, func(fold *step) bool { return slices.Contains(fold.args, x) })
		})
	}
	return ch
}

func (ch *chain) join(s *step) {
	for _, arg := range s.args {
		if !slices.Contains(ch.joined, arg) && !slices.Contains(ch.inputs, arg) {
			ch.inputs = append(ch.inputs, arg)
		}
	}
	ch.joined, ch.outputs = append(ch.joined, s), append(ch.outputs, s)
}

// routine returns the chain's routine for a variant, or nil.
func (c *plan) routine(ch *chain, v variant) *jit.Routine {
	if r, found := ch.lookUp(v); found {
		return r
	}
	ch.compiling.Lock()
	defer ch.compiling.Unlock()
	r, found := ch.lookUp(v)
	if !found {
		r = c.build(ch, v.repeated).Compile(c.level, v.unroll)
		var all []routine
		if old := ch.routines.Load(); old != nil {
			all = slices.Clip(*old)
		}
		ch.routines.Store(new(append(all, routine{v, r})))
	}
	return r
}

func (ch *chain) lookUp(v variant) (r *jit.Routine, found bool) {
	all := ch.routines.Load()
	if all == nil {
		return nil, false
	}
	for _, r := range *all {
		if r.variant == v {
			return r.Routine, true
		}
	}
	return nil, len(*all) == maxVariants
}

func (c *plan) build(ch *chain, repeated uint64) *jit.Builder {
	b, values := new(jit.Builder), map[*step]jit.Value{}
	operands := slices.Concat(ch.accesses, ch.inputs)
	// An input is read at its first use, as its step would read it.
	value := func(s *step) jit.Value {
		if _, ok := values[s]; !ok {
			if at := slices.Index(operands, s); repeated>>at&1 != 0 {
				values[s] = b.Repeat(at)
			} else {
				values[s] = b.Load(at, s.typ)
			}
		}
		return values[s]
	}
	for _, s := range ch.joined {
		var args []jit.Value
		for _, arg := range s.args {
			args = append(args, value(arg))
		}
		switch s.kind {
		case kindLoad:
			value(s)
		case kindStore:
			b.Store(slices.Index(operands, s), s.typ, args[0])
		default:
			values[s] = b.Apply(c.formula(s), args...)
		}
		if at := slices.Index(ch.outputs, s); at >= 0 && !s.borrows {
			b.Store(len(operands)+at, s.typ, values[s])
		}
	}
	return b
}

// runChain does the steps of a chain for the block, and reports whether it could.
func (m *machine) runChain(ch *chain) bool {
	lanes := jit.Lanes(m.level)
	if m.across || m.lanes*m.rows%lanes != 0 {
		return false
	}
	// No harm comes of running these again: each has a room of its own.
	for _, s := range ch.before {
		m.step(s)
	}
	if m.frame == nil {
		m.frame = new(jit.Frame)
	}
	f := m.frame
	operands := f.Operands[:0]
	for _, s := range ch.accesses {
		o, ok := m.whole(s)
		// The routine reads a repeated lane whenever it is used, so no store may come between.
		if !ok || o.Lane != s.size && (o.Lane != 0 || !s.borrows || s.size != laneBytes) {
			return false
		}
		operands = append(operands, o)
	}
	for _, s := range ch.inputs {
		o := m.registers[s.register]
		if o.Lane == 0 && s.size != laneBytes {
			return false
		}
		operands = append(operands, o)
	}
	var v variant
	f.Rows, f.N = 1, m.rows*m.lanes
	for i, o := range operands {
		if o.Lane == 0 {
			v.repeated |= 1 << i
		}
		if m.rows > 1 && o.Row != m.lanes*o.Lane {
			f.Rows, f.N = m.rows, m.lanes
		}
	}
	if f.N%lanes != 0 {
		return false
	}
	v.unroll = min(jit.MaxUnroll, 1<<bits.TrailingZeros(uint(f.N/lanes)))
	r := m.routine(ch, v)
	if r == nil {
		return false
	}
	for i, s := range ch.outputs {
		o := vec.Operand{Ptr: m.base + device.Ptr(ch.memory+i*m.outputBytes()), Lane: s.size}
		if s.borrows {
			o = operands[slices.Index(ch.accesses, s)]
		} else if m.rows > 1 {
			o.Row = s.size * m.lanes
		}
		m.registers[s.register], operands = o, append(operands, o)
	}
	r.Run(f)
	for _, s := range ch.after {
		m.step(s)
	}
	return true
}
