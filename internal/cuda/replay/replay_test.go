package replay

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/internal/device"
)

const cells = 48

// card is a Stream whose calls mix the cells that they read into those that they write. It runs a graph in any order that the edges allow.
type card struct {
	*rand.Rand
	memory                          [cells]uint64
	refuses                         bool
	graphs, captures, replayed, off int // off counts the calls that ran before an earlier one
}

func (c *card) Make(call *Call) {
	hash, uses := mix(1, call.ID), call.Uses
	if len(uses) == 0 {
		uses = []Use{{Start: 0, End: cells, Writes: true}}
	}
	for _, word := range call.Words {
		hash = mix(hash, word)
	}
	for _, use := range uses {
		for _, cell := range c.memory[use.Start:use.End] {
			hash = mix(hash, uintptr(cell))
		}
	}
	for _, use := range uses {
		for i := use.Start; use.Writes && i < use.End; i++ {
			c.memory[i] = mix(hash, uintptr(i))
		}
	}
}

type fakeGraph struct {
	*card
	calls   []*Call
	parents []Set
}

func (c *card) Capture(calls []*Call, parents []Set) (Graph, error) {
	if c.captures++; c.refuses {
		return nil, errors.New("refused")
	}
	c.graphs++
	return &fakeGraph{c, calls, parents}, nil
}

func (g *fakeGraph) Update(i int, c *Call) error {
	g.calls[i].copyFrom(c)
	return nil
}

func (g *fakeGraph) Launch() {
	var done Set
	for range g.calls {
		var ready []int
		for i, parents := range g.parents {
			if done>>i&1 == 0 && parents&^done == 0 {
				ready = append(ready, i)
			}
		}
		i := ready[g.IntN(len(ready))]
		if i != ready[0] {
			g.off++
		}
		g.Make(g.calls[i])
		done, g.replayed = done|1<<i, g.replayed+1
	}
}

func (g *fakeGraph) Free() { g.graphs, g.calls = g.graphs-1, nil }

// draw returns a call whose words, like a real one's, say which memory it uses.
func draw(r *rand.Rand) Call {
	c := Call{Work: Work{ID: uintptr(1 + r.IntN(5)), Kernel: r.IntN(3) > 0}, Words: []uintptr{0}}
	for i := range min(r.IntN(30), 3) {
		start := device.Ptr(r.IntN(cells - 8))
		c.Uses = append(c.Uses, Use{Start: start, End: start + 1, Writes: i == 0})
		c.Words = append(c.Words, uintptr(start))
	}
	if r.IntN(100) == 0 {
		c.ID = 0
	}
	return c
}

func drawStep(r *rand.Rand, calls int) (step []Call) {
	for range calls {
		step = append(step, draw(r))
	}
	return step
}

func TestLoopsThatChangeGiveWhatTheirCallsWouldInOrder(t *testing.T) {
	replayed, off := 0, 0
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		got, want := &card{Rand: r}, &card{}
		p, step := New(got), drawStep(r, 20+r.IntN(200))
		add := func(c Call) {
			c.Words, c.Uses = slices.Clone(c.Words), slices.Clone(c.Uses)
			want.Make(&c)
			p.Add(&c)
		}
		for turn := range 60 {
			switch c := &step[r.IntN(len(step))]; r.IntN(8) {
			case 0:
				*c = draw(r)
			case 1, 2:
				c.Words[0]++
			case 3, 4:
				if len(c.Uses) > 0 { // a view grows
					use := &c.Uses[r.IntN(len(c.Uses))]
					use.End, c.Words[0] = min(use.End+6, cells), c.Words[0]+1
				}
			}
			for _, c := range step {
				switch add(c); r.IntN(1500) {
				case 0:
					add(draw(r)) // another goroutine's
				case 1:
					p.Release()
				case 2:
					p.Flush()
				}
			}
			if seed%2 == 0 || turn == 59 {
				if p.Flush(); got.memory != want.memory || p.Held() != 0 {
					t.Fatalf("loop %d is wrong after turn %d, with %d calls held", seed, turn, p.Held())
				}
			}
		}
		replayed, off = replayed+got.replayed, off+got.off
	}
	if replayed < 20000 || off < 1000 {
		t.Errorf("only %d calls were replayed, %d of them out of order", replayed, off)
	}
}

func TestASteadyLoopIsReplayedThoughItsNumbersChangeAndBuffersTakeTurns(t *testing.T) {
	for _, waits := range []bool{true, false} {
		r := rand.New(rand.NewPCG(1, 0))
		c := &card{Rand: r}
		p, step := New(c), slices.DeleteFunc(drawStep(r, 1000), func(c Call) bool { return c.ID == 0 })
		captures := 0
		for turn := range 40 {
			c.replayed, captures = 0, c.captures
			for i := range step {
				if step[i].Kernel && i%5 == 0 {
					step[i].Words[0] = uintptr(turn)
				}
				if i%200 == 100 { // two buffers take turns
					step[i].Uses = []Use{{Start: device.Ptr(turn % 2), End: 2, Writes: true}}
				}
				p.Add(&step[i])
			}
			if waits {
				p.Flush()
			}
		}
		if c.replayed < len(step)*9/10 || c.captures != captures {
			t.Errorf("waits %v: the last turn replayed %d calls of %d, and made %d graphs", waits, c.replayed, len(step), c.captures-captures)
		}
	}
}

func TestWaitsAtRandomLeaveTheRunsWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 0))
	c := &card{Rand: r}
	p, step := New(c), slices.DeleteFunc(drawStep(r, 300), func(c Call) bool { return c.ID == 0 })
	turns := func(count, waitOneIn int) (replayed int) {
		for range count {
			c.replayed = 0
			for i := range step {
				if p.Add(&step[i]); r.IntN(waitOneIn) == 1 {
					p.Flush()
				}
			}
			p.Flush()
		}
		return c.replayed
	}
	before := turns(10, 1)
	turns(40, 100)
	if after := turns(10, 1); before == 0 || after < before*9/10 {
		t.Errorf("a turn replayed %d calls before the waits, and %d after", before, after)
	}
}

func TestGraphsAreFewAndThoseThatFailAreSeldomTriedAgain(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	repeat := func(p *Replayer, turns int) {
		step := slices.DeleteFunc(drawStep(r, 2*minCalls), func(c Call) bool { return c.ID == 0 })[:minCalls]
		for range turns {
			for i := range step {
				p.Add(&step[i])
			}
			p.Flush()
		}
	}
	c := &card{Rand: r}
	p := New(c)
	for range 2 * maxRuns {
		repeat(p, 10)
	}
	if c.captures < 2*maxRuns || c.graphs > maxRuns {
		t.Errorf("%d graphs of %d are left", c.graphs, c.captures)
	}
	c = &card{Rand: r, refuses: true}
	if repeat(New(c), 1000); c.captures == 0 || c.captures > 10 {
		t.Errorf("1,000 turns tried %d captures", c.captures)
	}
}

func TestCallsThatShareNothingRunInAFewBranchesOfEqualLength(t *testing.T) {
	var calls []*Call
	for i := range device.Ptr(maxCalls) {
		calls = append(calls, &Call{Uses: []Use{{Start: i, End: i + 1, Writes: true}}})
	}
	parents, _ := order(calls)
	for i, got := range parents {
		if want := Set(1) << i >> maxBranches; got != want {
			t.Fatalf("call %d follows %b, want %b", i, got, want)
		}
	}
}

func TestLargeCallsRunOneAtATimeBesideSmallOnes(t *testing.T) {
	const gib = 1 << 30
	var calls []*Call
	for i, bytes := range []device.Ptr{gib, 1, gib, 1, gib} {
		start := device.Ptr(i) * gib
		calls = append(calls, &Call{Uses: []Use{{Start: start, End: start + bytes, Writes: true}}})
	}
	if parents, _ := order(calls); !slices.Equal(parents, []Set{0, 0, 1 << 0, 0, 1 << 2}) {
		t.Errorf("the calls follow %b", parents)
	}
}
