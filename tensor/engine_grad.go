package tensor

import (
	"slices"

	"github.com/slate/slate/internal/layout"
)

// Grad returns the gradient of output with respect to each of inputs, which need not be leaves.
// It touches no tensor's or Param's own gradient. An input that output does not depend on gets nil,
// or zeros if output depends on another part of its storage.
//
// It answers for the values that an input's elements hold now, through every read of them, by any
// view, since each was last written. PyTorch counts only the reads through that very view, and
// forgets even those at a write to any part of its base. An in-place op writes all of its destination.
// What autograd does not record counts as neither read nor write: ops inside NoGrad, through Detach or
// Untracked, or on tensors of which none tracks a gradient. If a recorded op read an input's values before their
// storage tracked a gradient, it kept nothing for their derivative, and the error is [ErrNoGradient].
//
// Inside a [Function] it differentiates what the same Forward or Backward recorded under [Scope.EnableGrad].
// A tensor whose history comes from outside is a constant there, and may not be asked about.
func Grad(output *Tensor, inputs []*Tensor, opts ...BackwardOption) (grads []*Tensor, err error) {
	defer catch(&err)
	c := begin("Grad", output)
	defer c.end()
	c.inspect("Grad", inputs...)
	p := c.newPass(output, opts)
	if p.restricted || p.hooks != nil {
		c.fail(ErrArgument, "Only and OnGrad are options of Backward")
	}
	p.asked = map[*node][]*question{}
	direct := make([]*question, len(inputs))
	var patchworks []*patchwork
	byNode := map[*node]*patchwork{}
	for i, t := range inputs {
		if !t.tracked() || t.l.OverlapsItself() {
			c.fail(ErrNoGradient, "input %d, %s, must track a gradient and not be a broadcast view", i, t.describe())
		}
		n := t.edge().Node
		if !n.After(p.since) {
			c.fail(ErrNoGradient, "input %d, %s: %s", i, t.describe(), outsideReason)
		}
		if n.Op.written == nil || t.l.Len() == 0 {
			direct[i] = p.ask(t.edge(), t.l)
			continue
		}
		if byNode[n] == nil {
			byNode[n] = &patchwork{}
			patchworks = append(patchworks, byNode[n])
		}
		byNode[n].views, byNode[n].numbers = append(byNode[n].views, t), append(byNode[n].numbers, i)
	}
	for _, w := range patchworks {
		p.askPatches(w, output)
	}
	p.run(output, func(n *node) bool { return p.asked[n] != nil })
	grads = make([]*Tensor, len(inputs))
	for i, q := range direct {
		if q != nil {
			grads[i] = q.answer
		}
	}
	for _, w := range patchworks {
		p.assemble(w, grads)
	}
	for _, g := range grads {
		if g != nil {
			c.lift(g, c.depth)
		}
	}
	return grads, nil
}

// question asks for the gradient of the view at of one output of a node.
type question struct {
	output int
	at     *layout.Layout
	answer *Tensor // contiguous and seen by nothing else, or nil if the pass never came to the node
}

func (p *pass) ask(of edge, at *layout.Layout) *question {
	q := &question{output: of.Output, at: at}
	p.asked[of.Node] = append(p.asked[of.Node], q)
	return q
}

// answer answers a question about n, whose gradient is complete. The last use of a slot
// takes its buffer, if nothing else can see that; any other gets a copy.
func (p *pass) answer(n *node, q *question, last bool) {
	defer p.unwind(p.push())
	o := &n.Op.outputs[q.output]
	var g *Tensor
	if o.grad != nil {
		g = p.gradientAt(o, q.at, o.grad.dtype) // a wide sum stays wide for the nodes to come
	}
	if last {
		o.clear()
	}
	switch {
	case g == nil:
		g = p.allocate(o.dtype, p.packed(q.at), -1).fill(0).fresh()
	case g.dtype != o.dtype:
		g = g.To(o.dtype)
	case g.exclusive() && g.l.Contiguous() && !p.createGraph:
		g.st.Retain()
		g = p.base(g.st, g.l).fresh()
	default:
		g = g.Clone()
	}
	q.answer = p.move(g, p.depth)
}

// patchwork is a storage that was written in parts, so that its present values come from several
// nodes. All the views of it that Grad is asked about share one, which keeps the cost linear.
type patchwork struct {
	views   []*Tensor
	numbers []int   // of each view, among Grad's inputs
	patches []patch // the latest first
}

// patch is a region of a storage, with the gradient of the values that one node put there.
type patch struct {
	region *layout.Layout
	*question
}

// askPatches asks about each node that was the last to write some element of the views. It leaves
// out the others, so that the pass goes no further back than it must.
func (p *pass) askPatches(w *patchwork, output *Tensor) {
	e, length := w.views[0].edge(), w.views[0].st.Len()
	unexplained, whole := layout.NewSet(length), p.rowMajor(length)
	for _, t := range w.views {
		unexplained.Add(t.l)
	}
	for unexplained.Len() > 0 && e.Node.Op.written != nil {
		n, region := e.Node, e.Node.Op.written
		if unexplained.Meets(region) {
			unexplained.Remove(region)
			from, at := e, region
			if n.Op.splice {
				// An op that saved its own result reads it from there, and not through the splice.
				from, at = n.Inputs[1], n.Op.inputs[1].l
			}
			w.patches = append(w.patches, patch{region, p.ask(from, at)})
		}
		if n.Inputs[0].Node == nil {
			p.mustMissNoRead(output, w, unexplained)
			break // the other elements have tracked a gradient since this write
		}
		e = n.Inputs[0]
	}
	if unexplained.Len() > 0 {
		w.patches = append(w.patches, patch{whole, p.ask(e, whole)})
	}
}

// mustMissNoRead refuses to answer for elements that an op behind output read as constants.
func (p *pass) mustMissNoRead(output *Tensor, w *patchwork, elements *layout.Set) {
	id := w.views[0].h.id
	if id == 0 || elements.Len() == 0 {
		return
	}
	p.graph.Plan(nil, output.edge().Node, p.since, func(n *node) bool {
		for _, in := range n.Op.inputs {
			if in.constant == id && elements.Meets(in.l) {
				p.fail(ErrNoGradient, "%s (%s) read elements of an input before their storage tracked a gradient, so theirs is not known: "+
					"leave them out, or first copy them in from a tensor with RequireGrad", n.Op.actor.Op, n.Op.actor.Site)
			}
		}
		return false
	})
}

// assemble lays the answers over each other in the order of their writes, and cuts out those of the views.
func (p *pass) assemble(w *patchwork, grads []*Tensor) {
	defer p.unwind(p.push())
	defer p.setNoGrad(p.setNoGrad(!p.createGraph))
	first := w.views[0]
	whole := p.empty(first.dtype, first.st.Len()).fill(0)
	reached := layout.NewSet(first.st.Len())
	for _, patch := range slices.Backward(w.patches) {
		part := whole.alias(patch.region)
		if patch.answer == nil {
			part.ZeroInPlace()
			reached.Remove(patch.region)
		} else {
			part.CopyFrom(patch.answer)
			patch.answer.discard()
			reached.Add(patch.region)
		}
	}
	for k, t := range w.views {
		if reached.Meets(t.l) {
			grads[w.numbers[k]] = p.move(whole.alias(t.l).Clone(), p.depth)
		}
	}
}
