package plan

import (
	"slices"

	"github.com/slate/slate/internal/fusion"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// Small work runs at once, with one exception. A kernel that streams a weight to make a small result, as in generation, waits while
// pointwise ops go on from that result. They become its epilogue, which spares the device a launch for each.
//
// The chain runs before any other work, and its values keep their buffers until then. So it needs no recipes, which cost more than a launch.

// maxLinks bounds a chain.
const maxLinks = 8

// chain is a product and the pointwise ops behind it, in the program's order. Each has locked its operands.
type chain struct {
	links    []link
	operands []Arg // of all the links
}

type link struct {
	Work
	by         Actor
	first, end int // of its operands
}

func (c *chain) argsOf(l *link) []Arg { return c.operands[l.first:l.end] }

func (c *chain) writes(v *Value) bool {
	return slices.ContainsFunc(c.operands, func(arg Arg) bool { return arg.Writes && arg.Value == v })
}

// Waiting reports whether a product waits for its epilogue. No work may then go around the planner.
func (p *Planner) Waiting() bool { return len(p.chain.links) > 0 }

// postpone adds work to the chain, or starts a new one with it, and reports whether it did. If not, the chain has run.
func (p *Planner) postpone(w *Work, by Actor, operands []Operand) (bool, error) {
	if !w.Streams && !p.Waiting() {
		return false, nil
	}
	joins := p.mayWait(w, operands) && (w.Streams || p.continues(w, operands))
	if !joins || w.Streams {
		if err := p.settle(); err != nil || !joins {
			return false, err
		}
	}
	c := &p.chain
	c.links = append(c.links, link{*w, by, len(c.operands), len(c.operands) + len(operands)})
	for _, o := range operands {
		v := o.Variable.value
		v.locks, v.blank = v.locks+1, v.blank && !o.Writes
		c.operands = append(c.operands, Arg{v, o.Layout, o.Reads, o.Writes})
	}
	return true, nil
}

// mayWait reports whether work is small, has its operands in memory, and fills new buffers.
func (p *Planner) mayWait(w *Work, operands []Operand) bool {
	if !p.Defer || p.region != nil || p.Observer != nil || w.Guarded {
		return false
	}
	return !slices.ContainsFunc(operands, func(o Operand) bool {
		v := o.Variable.value
		return v.Buffer == nil || p.Manages(v) || o.Writes && (o.Reads || !v.blank || v.planned || o.Layout.Len() < v.Length)
	})
}

// continues reports whether work is a pointwise op on a result of the chain. Its other operands must
// start where their buffers do: a view that moves, as through a table of positions, would need a plan for each place.
func (p *Planner) continues(w *Work, operands []Operand) (found bool) {
	for _, o := range operands {
		if own := p.chain.writes(o.Variable.value); !own && o.Layout.Offset != 0 {
			return false
		} else if own {
			found = true
		}
	}
	return found && w.Function != nil && len(p.chain.links) < maxLinks
}

// settle runs the chain. What fails to run stays, to be tried again for as long as its results are needed.
func (p *Planner) settle() error {
	c := &p.chain
	needed := func(arg Arg) bool { return arg.Writes && arg.Value.named(atAll) }
	for p.Waiting() && !slices.ContainsFunc(c.argsOf(&c.links[len(c.links)-1]), needed) {
		p.unchain(len(c.links) - 1)
	}
	if !p.Waiting() {
		return nil
	}
	if l := p.fuseChain(); l != nil {
		if _, err := p.host.Execute(l); err != nil {
			return blame(err, l.By)
		}
		p.Fused += int64(len(l.Fused))
	} else {
		for i := range c.links {
			l := p.newLaunch(&c.links[i].Work, c.links[i].by)
			l.Args = append(l.Args, c.argsOf(&c.links[i])...)
			if _, err := p.host.Execute(l); err != nil {
				return blame(err, l.By)
			}
		}
	}
	p.unchain(0)
	return nil
}

// unchain drops the links from one on, and frees the values that only they were keeping.
func (p *Planner) unchain(from int) {
	c := &p.chain
	first := c.links[from].first
	for _, arg := range c.operands[first:] {
		v := arg.Value
		if v.locks--; v.planned {
			p.dirty = append(p.dirty, v)
		} else if v.locks == 0 && !v.named(atAll) {
			p.recycle(v)
		}
	}
	clear(c.links[from:])
	clear(c.operands[first:])
	c.links, c.operands = c.links[:from], c.operands[:first]
	p.tidy()
}

// fuseChain returns one launch for the whole chain, or nil if there is none.
func (p *Planner) fuseChain() *Launch {
	c := &p.chain
	if len(c.links) == 1 {
		return nil
	}
	g := p.graphOfChain()
	if g == nil {
		return nil
	}
	plan := g.Plan()
	if plan.Program == nil || len(plan.Inlined) < len(c.links)-1 {
		return nil
	}
	linkOf := func(op int) *link { return &c.links[len(c.links)-1-op] }
	l := p.newLaunch(&Work{Program: plan.Program}, c.links[0].by)
	l.Sizes, l.Scalars = plan.Sizes, scalarsOf(plan, func(op int) []ir.Number { return linkOf(op).Scalars })
	for i := range plan.Args {
		tensor := &plan.Program.Tensors[i]
		l.Args = append(l.Args, Arg{g.values[plan.Args[i].Value], &plan.Args[i].Layout, tensor.Loaded, tensor.Stored})
	}
	for _, op := range c.links[1:] {
		l.Fused = append(l.Fused, op.by)
	}
	for _, made := range c.operands {
		stored := func(arg Arg) bool { return arg.Writes && arg.Value == made.Value }
		if made.Writes && made.Value.named(atAll) && !slices.ContainsFunc(l.Args, stored) {
			return nil
		}
	}
	return l
}

// graphOfChain describes the chain, with its last link as the root, or returns nil if one cannot be inlined.
func (p *Planner) graphOfChain() *graph {
	c, g := &p.chain, p.newGraph()
	for i := range slices.Backward(c.links) {
		args, start := c.argsOf(&c.links[i]), len(g.operands)
		form, err := p.formOf(&c.links[i].Work, len(args), func(j int) (*Value, *layout.Layout) { return args[j].Value, args[j].Layout })
		if err != nil || !form.Inlinable() {
			return nil // the link's own launch reports an error
		}
		for _, arg := range args {
			number := g.number(arg.Value, p.epoch)
			operand, value := fusion.Operand{In: number, Out: fusion.None}, &g.Values[number]
			value.Flags = fusion.Resident | fusion.Live
			if arg.Writes {
				if operand, value.Op, value.Flags = (fusion.Operand{In: fusion.None, Out: number}), len(g.Ops), 0; arg.Value.named(atAll) {
					value.Flags = fusion.Wanted | fusion.Live
				}
			}
			g.operands = append(g.operands, operand)
		}
		g.Ops = append(g.Ops, fusion.Op{Form: form, Operands: g.operands[start:]})
	}
	return g
}
