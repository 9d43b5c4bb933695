package tiled

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/slate/slate/internal/cpu/jit"
)

// chain is a run of pointwise steps of one shape, which one routine of package jit can do with the same bits.
type chain struct {
	joined []*step
	// The routine's operands are the values that it is given, and then those that other steps use.
	inputs, outputs []*step
	routines        sync.Map // from variant to *jit.Routine, which is nil if there is none to be had
}

// variant is what a routine assumes of a tile.
type variant struct {
	repeated uint64 // the inputs whose lanes are all the same along a row
	unroll   int
}

// maxJoined bounds a routine's code and its live values.
const maxJoined = 64

func (c *plan) formula(s *step) jit.Formula {
	if s.kind != kindPointwise || len(s.shape) == 0 || s.margin != (extent{}) {
		return nil
	}
	return jit.Find(c.level, s.name, s.args[len(s.args)-1].typ)
}

// chained returns the steps with each chain of two or more as one. Steps among them that need nothing of it go first.
func (c *plan) chained(steps []*step) (out []*step) {
	for len(steps) > 0 {
		first := steps[0]
		ch, before, length := new(chain), []*step(nil), 0
	gather:
		for _, s := range steps {
			needs := false
			for operand := range s.operands {
				needs = needs || slices.Contains(ch.joined, operand)
			}
			switch {
			case len(ch.joined) == maxJoined || len(ch.inputs)+len(ch.joined)+len(s.args) >= jit.MaxOperands:
				break gather
			case c.formula(s) != nil && slices.Equal(s.shape, first.shape):
				ch.join(s)
			case length == 0 || needs || s.kind > kindPack:
				break gather
			default:
				before = append(before, s)
			}
			length++
		}
		if len(ch.joined) < 2 {
			out, steps = append(out, first), steps[1:]
			continue
		}
		for _, s := range ch.joined {
			if slices.ContainsFunc(s.users, func(user *step) bool { return !slices.Contains(ch.joined, user) }) {
				ch.outputs = append(ch.outputs, s)
			}
		}
		out = append(append(out, c.chained(before)...), &step{kind: kindChain, shape: first.shape, chain: ch})
		steps = steps[length:]
	}
	return out
}

func (ch *chain) join(s *step) {
	for _, arg := range s.args {
		if !slices.Contains(ch.joined, arg) && !slices.Contains(ch.inputs, arg) {
			ch.inputs = append(ch.inputs, arg)
		}
	}
	ch.joined = append(ch.joined, s)
}

func (c *plan) routine(ch *chain, v variant) *jit.Routine {
	r, found := ch.routines.Load(v)
	if !found {
		r, _ = ch.routines.LoadOrStore(v, c.build(ch, v.repeated).Compile(c.level, v.unroll))
	}
	return r.(*jit.Routine)
}

func (c *plan) build(ch *chain, repeated uint64) *jit.Builder {
	b, values := new(jit.Builder), map[*step]jit.Value{}
	for _, s := range ch.joined {
		var args []jit.Value
		for _, arg := range s.args {
			if _, ok := values[arg]; !ok {
				if at := slices.Index(ch.inputs, arg); repeated>>at&1 != 0 {
					values[arg] = b.Repeat(at)
				} else {
					values[arg] = b.Load(at, arg.typ)
				}
			}
			args = append(args, values[arg])
		}
		values[s] = b.Apply(c.formula(s), args...)
		if at := slices.Index(ch.outputs, s); at >= 0 {
			b.Store(len(ch.inputs)+at, s.typ, values[s])
		}
	}
	return b
}

// runChain does the steps of a chain. A routine goes on to the end of a row's padding.
func (m *machine) runChain(s *step) {
	ch, size := s.chain, m.extent(s)
	f := &m.frame
	f.Rows, f.N = size.rows, padded(size.columns)
	v := variant{unroll: min(jit.MaxUnroll, 1<<bits.TrailingZeros(uint(f.N/jit.Lanes(m.level)|jit.MaxUnroll)))}
	for i, input := range ch.inputs {
		if f.Operands[i] = m.view(input, s.shape); f.Operands[i].Lane == 0 {
			v.repeated |= 1 << i
		}
	}
	var r *jit.Routine
	if m.large && f.Rows*f.N > 0 {
		r = m.routine(ch, v)
	}
	if r == nil {
		m.run(ch.joined)
		return
	}
	for i, output := range ch.outputs {
		f.Operands[len(ch.inputs)+i] = m.result(output)
	}
	r.Run(f)
}
