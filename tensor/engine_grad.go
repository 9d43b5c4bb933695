package tensor

// Grad returns the gradient of output with respect to each of inputs, which need not be leaves.
// It touches no tensor's or Param's own gradient. An input that output does not depend on gets nil.
func Grad(output *Tensor, inputs []*Tensor, opts ...BackwardOption) (grads []*Tensor, err error) {
	defer catch(&err)
	c := begin("Grad", output)
	defer c.end()
	c.inspect("Grad", inputs...)
	p := c.newPass(output, opts)
	if p.restricted || p.hooks != nil {
		c.fail(ErrArgument, "Only and OnGrad are options of Backward")
	}
	p.asked, p.answers = map[*node][]int{}, make([]*Tensor, len(inputs))
	for i, t := range inputs {
		if !t.tracked() || t.l.OverlapsItself() {
			c.fail(ErrNoGradient, "input %d, %s, must track a gradient and not be a broadcast view", i, t.describe())
		}
		p.asked[t.edge().Node] = append(p.asked[t.edge().Node], i)
	}
	p.inputs = inputs
	p.run(output, func(n *node) bool { return p.asked[n] != nil })
	for _, g := range p.answers {
		if g != nil {
			c.lift(g, c.depth)
		}
	}
	return p.answers, nil
}

// answer gives out the gradient of the i-th tensor that Grad was asked about. The last
// use of a slot takes its buffer, if nothing else can see that; any other gets a copy.
func (p *pass) answer(i int, last bool) {
	defer p.unwind(p.push())
	t := p.inputs[i]
	o := &t.edge().Node.Op.outputs[t.edge().Output]
	g := p.gradientAt(o, t.l, o.dtype)
	if last {
		o.clear()
	}
	switch {
	case g == nil:
		g = p.emptyLike(t, o.dtype).fill(0).fresh()
	case g.exclusive() && g.l.Contiguous() && !p.createGraph:
		g.st.Retain()
		g = p.base(g.st, g.l).fresh()
	default:
		g = g.Clone()
	}
	p.answers[i] = p.move(g, p.depth)
}
