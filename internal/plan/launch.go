package plan

import (
	"slices"

	"github.com/slate/slate/internal/fusion"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// Launch is work on values that are in memory, if it touches them.
type Launch struct {
	Work
	By    Actor
	Args  []Arg
	Sizes []int   // of the program's dimensions, or nil if its arguments show them
	Fused []Actor // the other ops that it computes
	// Repeat means that its results have been computed before.
	Repeat bool
	// MayWait lets the host hold a product back, to give it the next launch as its epilogue.
	MayWait bool
}

// Arg is a view of a value.
type Arg struct {
	Value         *Value
	Layout        *layout.Layout
	Reads, Writes bool
}

// result is a value that a launch writes.
type result struct {
	*Value
	meant  *Value // the same, unless the result is not wanted, and goes to scratch memory
	base   *Value // what it must start as, or nil if the launch writes all of it
	donor  *Value // whose buffer it takes
	buffer Buffer
	spent  bool   // nothing will need the donor
	lender *Value // the donor, if a guessed handle still needs it
}

// maxDepth bounds a chain of recipes, and so what one recomputation can cost.
const maxDepth = 4096

// few is the number of operands or nodes that need no allocation.
const few = 8

// newLaunch returns a launch with no arguments yet. It is good until the next call.
func (p *Planner) newLaunch(w *Work, by Actor) *Launch {
	l := &p.launch
	l.Work, l.By, l.Args, l.Sizes, l.Fused, l.Repeat = *w, by, l.Args[:0], nil, l.Fused[:0], false
	l.MayWait = w.Multiplies && p.inStretch
	return l
}

// run launches n, whose operands are at hand, as a plan says. The plan may be nil.
func (p *Planner) run(n *node, g *graph, plan *fusion.Plan) error {
	l, results := p.newLaunch(&n.Work, n.by), p.results[:0]
	nodes := append(make([]*node, 0, few), n)
	if l.Repeat = n.done; plan != nil && plan.Program != nil {
		results = l.fuse(results, n, g, plan)
		for _, op := range plan.Inlined {
			nodes, l.Fused = append(nodes, g.nodes[op]), append(l.Fused, g.nodes[op].by)
		}
	} else {
		results = l.take(results, n)
	}
	if p.Observer != nil {
		defer p.observeLaunch(l, nodes)()
	}
	p.results = results
	made := make([]*Value, 0, few) // the results that are not scratch
	for _, r := range results {
		if r.node != nil {
			made = append(made, r.Value)
		}
		if p.lock(r.Value); r.base != nil {
			p.lock(r.base)
		}
	}
	for _, arg := range l.Args {
		p.lock(arg.Value)
	}
	for i := 0; plan != nil && i < len(plan.Transient); i++ {
		if v := g.values[plan.Transient[i]]; slices.Contains(made, v) {
			v.makeTransient()
		}
	}
	if len(nodes) > 1 || n.mayFree() {
		p.suppose(made, func([]*Value) { p.chooseDonors(n, l, results) })
	}
	p.markGiving(results, true)
	defer p.markGiving(results, false)
	undo, err := p.provide(n, l, results)
	for err == nil && p.revokeDonors(made, results) {
		undo, err = p.provide(n, l, results)
	}
	ran := false
	if err == nil {
		for out := range n.outputs {
			p.lock(out)
		}
		ran, err = p.execute(l, results)
	}
	if !ran {
		p.withdraw(results)
		undo(n)
		return err
	}
	n.lastTime = n.lastTime || err != nil
	p.finish(nodes, results)
	undo(n)
	return err
}

// take makes l the launch of n alone. A result that is not wanted from it goes to scratch memory.
func (l *Launch) take(results []result, n *node) []result {
	for i := range n.operands {
		o := &n.operands[i]
		arg := Arg{Value: o.in, Layout: o.layout, Reads: o.reads, Writes: o.out != nil}
		if arg.Writes {
			arg.Value = resultFor(&results, n, o.out, o.in)
		}
		l.Args = append(l.Args, arg)
	}
	return results
}

// resultFor returns where a launch writes v, a result of n, and lists that once.
func resultFor(results *[]result, n *node, v, base *Value) *Value {
	for _, r := range *results {
		if r.meant == v {
			return r.Value
		}
	}
	r := result{Value: v, meant: v, base: base}
	if v.node != n || v.present() {
		r.Value = &Value{DType: v.DType, Length: v.Length}
	}
	*results = append(*results, r)
	return r.Value
}

// fuse makes l the launch of a fused program.
func (l *Launch) fuse(results []result, n *node, g *graph, plan *fusion.Plan) []result {
	l.Program, l.Sizes, l.Scalars = plan.Program, plan.Sizes, appendScalars(nil, plan, func(op int) []ir.Number { return g.nodes[op].Scalars })
	for i := range plan.Args {
		tensor, number := &plan.Program.Tensors[i], plan.Args[i].Value
		v := g.values[number]
		if tensor.Written() {
			maker := g.nodes[g.Values[number].Op]
			var base *Value
			if maker == n && !plan.Whole {
				base = n.baseOf(v)
			}
			v = resultFor(&results, maker, v, base)
		}
		l.Args = append(l.Args, Arg{v, &plan.Args[i].Layout, tensor.Loaded || tensor.Added, tensor.Written()})
	}
	return results
}

// appendScalars appends the scalars of a plan's program, given those of each op.
func appendScalars(scalars []ir.Number, plan *fusion.Plan, ofOp func(op int) []ir.Number) []ir.Number {
	scalars = slices.Grow(scalars, len(plan.Scalars))
	for _, s := range plan.Scalars {
		number := ir.Number{Int: s.Number}
		if s.Op != fusion.None {
			number = ofOp(s.Op)[s.Ref]
		}
		scalars = append(scalars, number)
	}
	return scalars
}

// baseOf returns the value that a fused launch of n must find in the buffer of its result v, or nil.
func (n *node) baseOf(v *Value) *Value {
	for i := range n.operands {
		if o := &n.operands[i]; o.out == v && (n.inPlace || !n.form.Inlinable() || o.layout.Len() < v.Length) {
			return o.in
		}
	}
	return nil
}

// unhoused returns the bytes that a launch must allocate for those of its results that have no donor.
func unhoused(results []result) (bytes int) {
	for i := range results {
		if results[i].donor == nil {
			bytes += results[i].bytes()
		}
	}
	return bytes
}

// chooseDonors finds for each result an operand whose buffer it can take. Needs are counted as after the launch.
func (p *Planner) chooseDonors(n *node, l *Launch, results []result) {
	free := func(v *Value, urgent bool) bool {
		return v.Buffer != nil && v.locks == 1 && !slices.ContainsFunc(results, func(r result) bool { return r.donor == v }) &&
			(v.blank || !v.needed(atAll) && (!v.shared || n.inPlace) || v.node != nil && !v.needed(firmly) && (urgent || p.host.Crowded(unhoused(results))))
	}
	for i := range results {
		if r := &results[i]; r.base != nil && free(r.base, true) && l.mayShare(n, r.base, r.Value) {
			r.take(r.base)
		}
	}
	for i := 0; i < len(results) && l.Program != nil && !p.KeepBuffers; i++ {
		r := &results[i]
		for _, arg := range l.Args {
			v := arg.Value
			if r.base == nil && r.donor == nil && !arg.Writes && v.DType == r.DType && v.Length == r.Length && !v.shared && free(v, false) &&
				!slices.ContainsFunc(results, func(r result) bool { return r.base == v }) && l.mayShare(nil, v, r.Value) {
				r.take(v)
			}
		}
	}
}

func (r *result) take(donor *Value) {
	r.donor, r.spent = donor, !donor.blank && !donor.needed(atAll)
	if !donor.blank && !r.spent {
		r.lender = donor
	}
}

// markGiving keeps the recipes of lenders good during a launch, whatever making room for it evicts.
func (p *Planner) markGiving(results []result, giving bool) {
	for _, r := range results {
		if v := r.lender; v != nil {
			v.giving = giving
			p.propagate(v)
		}
	}
}

// revokeDonors sees to it that no spent donor without a recipe is needed after the launch, though making room evicts
// what was computed from it. It forgets the idle recipes that read one, and reports whether it took back any that is needed already.
func (p *Planner) revokeDonors(made []*Value, results []result) (revoked bool) {
	irreplaceable := func(r result) bool { return r.spent && r.donor.node == nil }
	if !slices.ContainsFunc(results, irreplaceable) {
		return false
	}
	for _, r := range results {
		if irreplaceable(r) {
			p.forgetIdleUsers(r.donor)
		}
	}
	p.tidy()
	p.suppose(made, func([]*Value) {
		for i := range results {
			if r := &results[i]; irreplaceable(*r) && r.donor.needed(atAll) {
				r.donor, r.spent, revoked = nil, false, true
			}
		}
	})
	return revoked
}

func (p *Planner) forgetIdleUsers(v *Value) {
	var idle []*node
	for o := v.users; o != nil; o = o.next {
		if o.node.wanted[atAll] == 0 {
			idle = append(idle, o.node)
		}
	}
	for _, n := range idle {
		p.forget(n)
	}
}

// mayShare reports whether l gives the same results if out is stored in the buffer of in.
// The gate has seen to that if l is the launch of n alone, and out replaces in.
func (l *Launch) mayShare(n *node, in, out *Value) bool {
	if n != nil && l.Program == n.Program {
		return true
	}
	for i, source := range l.Args {
		for j, dest := range l.Args {
			if source.Value != in || dest.Value != out {
				continue
			}
			if inPlace := source.Layout.Same(dest.Layout) && l.Program.MayAlias(i, j); !inPlace && layout.Overlap(source.Layout, dest.Layout) {
				return false
			}
		}
	}
	return true
}

// provide gives memory to the results that have no donor, and to blank operands.
func (p *Planner) provide(n *node, l *Launch, results []result) (undo func(*node), err error) {
	undo = func(*node) {}
	for _, arg := range l.Args {
		if v := arg.Value; arg.Reads && !arg.Writes && v.Buffer == nil && err == nil {
			v.Buffer, err = p.allocate(v, n.by)
		}
	}
	for i := 0; i < len(results) && err == nil; i++ {
		switch r := &results[i]; {
		case r.donor != nil || r.buffer != nil:
		case r.base == nil || r.base.Buffer == nil:
			r.buffer, err = p.allocate(r.Value, n.by)
		case len(results) == 1 && p.mayUndo(n, l, r):
			undo, err = p.saveRegion(n, l, r)
		default:
			err = p.snapshot(n, r)
		}
	}
	return undo, err
}

func (p *Planner) allocate(v *Value, by Actor) (Buffer, error) {
	if p.Chaos != nil && p.Chaos.IntN(4) == 0 {
		p.evictAtRandom()
	}
	return p.host.Allocate(v, by)
}

func (p *Planner) execute(l *Launch, results []result) (ran bool, err error) {
	for _, r := range results {
		if r.Buffer = r.buffer; r.donor != nil {
			r.Buffer = r.donor.Buffer
		}
	}
	if l.movesNothing() {
		return true, nil
	}
	return p.host.Execute(l)
}

// withdraw takes back the memory of the results of a launch that did not run.
func (p *Planner) withdraw(results []result) {
	for _, r := range results {
		if twin := r.donor; twin != nil && r.base != nil && twin != r.base {
			twin.Buffer, r.base.Buffer, r.base.shared, twin.shared = r.base.Buffer, twin.Buffer, twin.shared, false
			p.release(twin)
		}
		r.Buffer = r.buffer
		p.release(r.Value)
		p.propagate(r.Value) // making room for a workspace may have found it in memory, and disarmed its recipe
	}
}

// finish does the accounts of a launch of nodes, the first of which is its root.
func (p *Planner) finish(nodes []*node, results []result) {
	now, root := p.tick(), nodes[0]
	if !root.done {
		p.progress++
	}
	for _, r := range results {
		if donor := r.donor; donor != nil {
			donor.Buffer, donor.reclaimed, r.shared = nil, donor.guessed, donor.shared
			donor.shared = false
			donor.unlist()
		}
		if r.node == nil {
			p.release(r.Value)
			continue
		}
		if r.used, r.wanted, r.stored = now, false, r.stored+1; r.computed {
			p.RecomputedBytes += int64(r.bytes())
		}
		if p.Observer != nil {
			p.Observer.Stored(r.Value, Job(r.node.seq), r.computed)
		}
		p.propagate(r.Value)
	}
	for _, r := range results {
		if r.donor != nil {
			p.propagate(r.donor)
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int { return int(a.seq - b.seq) })
	for _, n := range nodes {
		if n != root && !n.done {
			p.Fused++
		}
		for in := range n.inputs {
			if in.used = now; in.list == &p.residents {
				in.list.push(in)
			}
			if in.node != nil {
				n.depth = max(n.depth, in.node.depth+1)
			}
		}
		for out := range n.outputs {
			out.computed = true
		}
		n.done = true
	}
	p.dequeue(root)
	for _, r := range results {
		if n := r.node; n != nil && (n.lastTime || n.depth > maxDepth || r.kept && r.variable != nil && r.variable.born < p.floor && p.region == nil) {
			p.dropRecipe(r.Value)
		}
	}
	root.inPlace = false
}

// movesNothing reports whether l copies a buffer onto itself.
func (l *Launch) movesNothing() bool {
	return l.Program != nil && len(l.Args) == 2 && l.Args[0].Value.Buffer == l.Args[1].Value.Buffer &&
		l.Args[0].Layout.Same(l.Args[1].Layout) && l.Program.Copies()
}
