package plan

// The gradient of a weight reads the layer's input, which may have to be computed again. A little later, the backward
// of the op that made that input reads the very operands that it is computed from. So that kernel runs first, and
// stores the input as its companion.

// SetPass says whether a backward pass is running, and returns what was said before.
func (p *Planner) SetPass(running bool) (before bool) {
	before, p.inPass = p.inPass, running
	return before
}

// AwaitedBy returns the result that must be computed again before the queued routine that makes x can run, or nil.
func AwaitedBy(x *Variable) *Value {
	if v := x.value; v != nil && v.node != nil && v.node.queued {
		return v.node.awaited()
	}
	return nil
}

func (n *node) awaited() *Value {
	if n.Routine == nil || !n.inPass {
		return nil
	}
	for in := range n.inputs {
		if in.computed && in.missing() && in.node.cheap && !in.node.inPass {
			return in
		}
	}
	return nil
}

// pairing is a kernel that is about to run, and its companion.
type pairing struct {
	root      *node
	companion *Value
}

// accompany has the kernel of a later node compute what the routine n awaits, if one can.
func (p *Planner) accompany(n *node, later ...[]*node) error {
	v := n.awaited()
	if v == nil || p.pairing.companion != nil {
		return nil
	}
	defer func() { p.pairing = pairing{} }()
	p.pairing.companion = v
	for result := range kernelResults(later) {
		if p.pairing.root = result.node; !p.accompanied(result.node) {
			continue
		}
		p.hold(result, firmly, 1)
		err := p.materialize(result)
		p.hold(result, firmly, -1)
		if wantsMemory(err) {
			return nil // the program's own order may fit
		}
		return err
	}
	return nil
}

// kernelResults visits the missing results of backward kernels that the first few dear nodes make or read.
func kernelResults(stretches [][]*node) func(yield func(*Value) bool) {
	return func(yield func(*Value) bool) {
		visit := func(v *Value) bool { return !v.missing() || v.node.form == nil || !v.node.inPass || yield(v) }
		left := lookahead
		for _, nodes := range stretches {
			for _, n := range nodes {
				if !n.queued || n.cheap {
					continue
				}
				values := n.inputs
				if n.form != nil {
					values = n.outputs
				}
				for v := range values {
					if !visit(v) {
						return
					}
				}
				if left--; left == 0 {
					return
				}
			}
		}
	}
}

// accompanied reports whether n is to store a companion. It ends a pairing that one kernel cannot serve.
func (p *Planner) accompanied(n *node) bool {
	if n != p.pairing.root {
		return false
	}
	if !p.pairing.companion.missing() || p.stepwise || p.maxOps < 2 || !n.form.Accompanies(p.OnHost) || p.graphOf(n).Plan() == nil {
		p.pairing.root = nil
	}
	return p.pairing.root != nil
}
