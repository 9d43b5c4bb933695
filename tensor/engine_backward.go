package tensor

import (
	"slices"

	"github.com/slate/slate/internal/graph"
	"github.com/slate/slate/internal/plan"
	"github.com/slate/slate/internal/storage"
)

type backwardOptions struct {
	retain, createGraph bool
	seed                *Tensor
	seeded, restricted  bool
	only                []*Tensor
	hooks               []func(*Param)
}

// BackwardOption changes what [Tensor.Backward] or [Grad] does.
type BackwardOption func(*backwardOptions)

// RetainGraph keeps the saved tensors, so that the graph can be run again.
func RetainGraph() BackwardOption { return func(o *backwardOptions) { o.retain = true } }

// CreateGraph makes [Grad] record what it does, so that its results can be differentiated in turn. It retains the graph.
func CreateGraph() BackwardOption {
	return func(o *backwardOptions) { o.retain, o.createGraph = true, true }
}

// Seed gives the gradient of the root, which has its shape and is not changed. A root with one element needs none.
func Seed(g *Tensor) BackwardOption { return func(o *backwardOptions) { o.seed, o.seeded = g, true } }

// Only restricts Backward to these leaves, or to the Params that they are uses of.
func Only(leaves ...*Tensor) BackwardOption {
	return func(o *backwardOptions) { o.only, o.restricted = append(o.only, leaves...), true }
}

// OnGrad calls hook for each Param that Backward reaches, as soon as its gradient is complete, or a
// layer later where that spares a kernel, and while the rest of the backward is still to run. Several hooks are called in the order given.
//
// A hook may update the Param and drop its gradient, so that all the gradients never exist at once.
// If the backward then fails, the Params are neither the old nor the new: all of them are marked,
// and refuse to be used until [Scope.Restore] has loaded them again.
func OnGrad(hook func(p *Param)) BackwardOption {
	return func(o *backwardOptions) { o.hooks = append(o.hooks, hook) }
}

// Backward adds the gradient of t to that of every leaf and Param that it was computed from.
// It lets go of the saved tensors as it goes, and writes gradients over them where it can.
//
// After an error the Params' gradients are marked, and no update is allowed until they are zeroed.
func (t *Tensor) Backward(opts ...BackwardOption) (err error) {
	defer catch(&err)
	c := begin("Backward", t)
	defer c.end()
	if c.function != nil {
		c.fail(ErrArgument, "it cannot run inside a Function, where only Grad can")
	}
	p := c.newPass(t, opts)
	if p.createGraph {
		c.fail(ErrArgument, "CreateGraph is an option of Grad, which returns the gradients with their history")
	}
	c.inspect("Backward", p.only...)
	if p.restricted {
		p.chosen = map[*node]bool{}
	}
	for _, leaf := range p.only {
		if !isLeaf(leaf.edge().Node) {
			c.fail(ErrArgument, "Only takes leaves and uses of Params: for the gradient of any other tensor, call Grad")
		}
		p.chosen[leaf.edge().Node] = true
	}
	p.run(t, p.accumulates)
	return nil
}

// pass is one backward.
type pass struct {
	call
	backwardOptions
	plan      []*node
	since     graph.Mark // the start of the Function that it runs in, if any: older nodes are not its own
	step      backprop
	nodeDepth int            // the frame of the node that is running
	one       stamp          // the seed, if it is the implied 1
	chosen    map[*node]bool // the leaves given to Only
	started   bool           // gradients may have changed
	updated   bool           // a hook has updated a Param
	late      []*Param       // those that the hooks get though the pass did not reach them

	asked map[*node][]*question // set by Grad
}

const outsideReason = "its history comes from outside the Function, which an inner Grad never enters: " +
	"start from Detach().RequireGrad() of an input or a saved tensor, and compute inside EnableGrad"

// inner reports whether the pass is a Grad inside a Function.
func (p *pass) inner() bool { return p.function != nil }

// emptyPass returns a pass with no options yet, if one may start here.
func (c call) emptyPass() *pass {
	if f := c.function; f != nil {
		if f.recorded {
			c.fail(ErrNoGradient, "the Backward of %s calls Grad, so it is differentiable only once: do not set HigherOrder", f.name)
		}
		return &pass{call: c, since: f.since}
	}
	if c.pass != nil || c.fence > 0 {
		c.fail(ErrArgument, "a backward cannot start inside a hook or a Borrow")
	}
	if c.lastPass == nil {
		c.lastPass = new(pass)
	}
	p := c.lastPass
	*p = pass{call: c, step: p.step, plan: p.plan}
	return p
}

func (c call) newPass(root *Tensor, opts []BackwardOption) *pass {
	p := c.emptyPass()
	applyOptions(c.opName(), &p.backwardOptions, opts)
	refuseNil(c.opName(), "a hook of OnGrad", slices.ContainsFunc(p.hooks, func(hook func(*Param)) bool { return hook == nil }))
	switch {
	case !root.tracked():
		c.fail(ErrNoGradient, "it tracks no gradient: compute it, outside NoGrad, from a Param or a tensor with RequireGrad")
	case !root.edge().Node.After(p.since):
		c.fail(ErrNoGradient, "%s", outsideReason)
	case !p.seeded && root.l.Len() != 1:
		c.fail(ErrShape, "the root must have one element: reduce it, or give its gradient with Seed")
	case p.seeded:
		c.inspect(c.mem.Actor.Op, p.seed)
		if c.accept(p.seed); !p.seed.l.SameShape(root.l) || !p.seed.dtype.IsFloat() {
			c.fail(ErrShape, "the seed must be a float tensor of the root's shape")
		}
	}
	return p
}

// accumulates reports whether n is a leaf whose own gradient this pass adds to.
func (p *pass) accumulates(n *node) bool {
	if p.asked != nil || !isLeaf(n) || n.Op.leaf != nil && n.Op.leaf.abandoned {
		return false
	}
	return !p.restricted || p.chosen[n]
}

func (p *pass) run(root *Tensor, isTarget func(*node) bool) {
	s, top := p.Scope, root.edge()
	top.Node.Retain()
	s.drafts = append(s.drafts, top.Node)
	p.plan = s.graph.Plan(p.plan, top.Node, p.since, isTarget)
	outer, actor, finished := s.pass, s.mem.Actor, false
	s.pass, s.unseen = p, p.asked == nil // Grad gives handles to its caller
	if s.profiler != nil && !p.inner() {
		s.profiler.Backward(p.retain, p.createGraph, p.hooks != nil)
	}
	defer s.setNoGrad(s.setNoGrad(!p.createGraph))
	defer func() {
		if s.unseen = false; !finished {
			p.abort()
		}
		if outer != nil && p.updated {
			outer.updated = true
		}
		clear(p.plan)
		s.pass, p.plan, s.mem.Actor = outer, p.plan[:0], actor
	}()
	defer func() { p.endHooks(finished) }()
	for _, n := range p.plan {
		p.vet(n)
	}
	if len(p.plan) > 0 {
		p.accumulate(&top.Node.Op.outputs[top.Output], p.firstGradient(root), root.l)
		p.started = true
	}
	p.visitAll()
	p.finishUnreached()
	if !p.inner() {
		s.must(s.mem.Flush(plan.Backward))
		s.mem.CloseWindows()
	}
	finished = true
}

func (p *pass) firstGradient(root *Tensor) *Tensor {
	switch {
	case !p.seeded:
		one := p.emptyLike(root, root.dtype).fill(1).fresh()
		p.one = stampOf(one)
		return one
	case p.owns(p.seed):
		defer p.seed.discard() // it was donated
	}
	switch {
	case p.mayWrite(p.seed.st):
		return p.seed.Clone()
	case p.createGraph:
		return p.seed.alias(p.seed.l)
	}
	return p.seed.raw(p.seed.l, lent)
}

// mayWrite reports whether the pass might change st while a view of it waits in a slot:
// by adding to the gradient that it is, from a hook, or through Untracked of a saved tensor.
func (p *pass) mayWrite(st *storage.Storage) bool {
	return p.hooks != nil || st.Shared() || st.Claimed() ||
		slices.ContainsFunc(p.plan, func(n *node) bool { return n.Op.leaf != nil && n.Op.leaf.grad == st })
}

// vet refuses, before any gradient has changed, a node that is sure to fail.
func (p *pass) vet(n *node) {
	if !n.FeedsTarget() {
		return
	}
	if n.Op.refusal != nil {
		panic(n.Op.refusal)
	}
	if n.Op.freed {
		p.fail(ErrFreed, "an earlier backward let go of what %s (%s) saved: give that one RetainGraph, or compute the result again",
			nameOf(n.Op.actor), n.Op.actor.Site)
	}
	for i := range n.Op.saved {
		if err := n.Op.saved[i].check(n); err != nil {
			panic(err)
		}
	}
}

// abort empties the slots of a pass that failed, and marks what it leaves behind.
func (p *pass) abort() {
	for _, n := range p.plan {
		for k := range n.Op.outputs {
			n.Op.outputs[k].clear()
		}
		switch {
		case !p.accumulates(n):
		case n.Op.param != nil:
			n.Op.param.markFailed(p.updated)
		case p.started:
			n.Op.leaf.failed = n.Op.leaf.grad != nil
		}
	}
}

// visitAll runs the plan. A Param whose gradient waits for a result to be computed again is finished only when the
// pass comes to the next layer's. By then the planner has seen the kernel that can compute that result on its way.
func (p *pass) visitAll() {
	defer p.mem.SetPass(p.mem.SetPass(true))
	var awaited *plan.Value
	var postponed []*node
	finishPostponed := func() {
		for _, n := range postponed {
			p.visit(n)
		}
		postponed = postponed[:0]
	}
	for i, n := range p.plan {
		if n.Op.param != nil {
			var awaits *plan.Value
			if g := n.Op.outputs[0].grad; g != nil && p.accumulates(n) {
				awaits = g.st.Awaits()
			}
			if len(postponed) > 0 && awaits != awaited && p.plan[i-1].Op.param == nil {
				finishPostponed()
			}
			if len(postponed) == 0 {
				awaited = awaits
			}
			if awaited != nil {
				postponed = append(postponed, n)
				continue
			}
		}
		if p.visit(n); !p.inner() {
			p.reuseEnded()
		}
	}
	finishPostponed()
}

func (p *pass) visit(n *node) {
	op := &n.Op
	p.mem.Actor, p.operands = storage.Actor{Op: op.actor.Op, Site: op.actor.Site, Backward: true}, p.operands[:0]
	if p.profiler != nil && !p.inner() {
		p.profiler.Visit(n.Op.param != nil)
	}
	for k, q := range p.asked[n] {
		p.answer(n, q, k == len(p.asked[n])-1 && !n.FeedsTarget())
	}
	switch {
	case n.FeedsTarget():
		p.propagate(n)
		if p.profiler != nil && !p.inner() {
			p.profiler.propagated(n)
		}
		if !p.retain {
			op.releaseSaved()
		}
		p.deliver(n)
	case p.accumulates(n) && op.param != nil:
		p.finishParam(op.param, &op.outputs[0])
	case p.accumulates(n):
		p.finishLeaf(op.leaf, &op.outputs[0])
		p.must(op.leaf.grad.Suspect())
	}
	for k := range op.outputs {
		op.outputs[k].clear()
	}
}

// propagate runs the backward of n, unless no gradient has reached it.
func (p *pass) propagate(n *node) {
	op, b := &n.Op, &p.step
	b.pass, b.n = p, n
	b.grads, b.opened, b.results = emptied(b.grads, len(op.outputs)), emptied(b.opened, len(op.saved)), emptied(b.results, len(op.inputs))
	if !slices.ContainsFunc(op.outputs, func(o output) bool { return o.grad != nil }) {
		return
	}
	op.stopRecomputing()
	c := p.begin("")
	defer c.end()
	p.nodeDepth = c.depth
	if op.once && p.createGraph {
		p.propagateOnce(b)
	} else {
		op.backward(b)
	}
}

func emptied(list []*Tensor, n int) []*Tensor { return append(list[:0], make([]*Tensor, n)...) }

// propagateOnce runs, in a recorded pass, a backward that cannot be recorded. Its results get
// a history that refuses a backward, so that a second derivative is an error and never a zero.
func (p *pass) propagateOnce(b *backprop) {
	sources := slices.Clone(b.n.Inputs)
	for k := range b.grads {
		g := b.grad(k)
		sources = append(sources, g.edge())
		b.grads[k] = g.raw(g.l, lent)
	}
	p.NoGrad(func() { b.n.Op.backward(b) })
	var results []*Tensor
	for i, g := range b.results {
		if g != nil {
			b.results[i] = p.move(p.emptyLike(g, g.dtype).assign(g), p.depth)
			results = append(results, b.results[i])
			g.discard()
		}
	}
	why := p.errorf(ErrNoGradient, "it is differentiable only once: write the computation with plain ops or, for a Function "+
		"whose Backward is made of them, set HigherOrder")
	p.refuseBackward(why, sources, results...)
}

// deliver adds the results of n to the slots of its inputs. By now its frame has ended,
// so a result that nothing else sees can become a slot's buffer.
func (p *pass) deliver(n *node) {
	for i, g := range p.step.results {
		if g != nil && !p.deliverTiles(n, i) && !p.addToRegion(n.Inputs[i], g, n.Op.inputs[i].l) {
			p.accumulate(p.step.target(i), g, n.Op.inputs[i].l)
		}
	}
	if p.anomaly && !n.Op.splice {
		p.checkDelivered(n)
	}
}

// deliverTiles delivers result i of n along with the later ones for the same storage, if they tile a buffer
// as those inputs tile theirs. That buffer is then the gradient of the whole, with no copy.
func (p *pass) deliverTiles(n *node, i int) (delivered bool) {
	results, o := p.step.results, p.step.target(i)
	if g := results[i]; g.st.Len() != o.length || g.l.Len() == o.length {
		return false
	}
	var tiles []*Tensor
	for j := i; j < len(results); j++ {
		if g := results[j]; g != nil && n.Inputs[j] == n.Inputs[i] && g.l.Same(n.Op.inputs[j].l) {
			tiles = append(tiles, g)
		}
	}
	if len(tiles) == 0 || tiles[0] != results[i] || !tile(tiles...) {
		return false
	}
	for j, g := range results {
		if slices.Contains(tiles, g) {
			results[j] = nil
		}
	}
	whole := tiles[0].alias(o.l)
	for _, g := range tiles {
		g.discard()
	}
	p.accumulate(o, whole, o.l)
	return true
}
