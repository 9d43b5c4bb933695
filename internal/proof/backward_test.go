package proof

import (
	"errors"
	"slices"

	"github.com/slate/slate/tensor"
)

// root returns a tensor to start a backward from, or nil, and the options that both kinds of backward share.
func (p *program) root(among []*variable) (root, seed *variable, opts []tensor.BackwardOption) {
	if root = p.pick(func(v *variable) bool { return v.RequiresGrad() && slices.Contains(among, v) }); root == nil {
		return nil, nil, nil
	}
	seed = p.source(root)
	if l := pick(p, p.leaves); p.chance(2) && l.broadcastsTo(root.shape) {
		if g := p.gradOf(l); g != nil {
			p.t.Log("seeds with a gradient")
			p.wrote = true // if a graph saves it, a later backward writes to it
			seed = &variable{T: g, window: newWindow(each(l.grad, constant), l.shape)}
		}
	}
	if len(root.positions) == 1 && p.chance(2) {
		return root, &variable{window: newWindow([]*number{one()}, nil)}, nil
	}
	return root, seed, []tensor.BackwardOption{tensor.Seed(seed.Expand(root.shape...).Donate())}
}

func (p *program) backward() {
	root, seed, opts := p.root(p.pool)
	if root == nil {
		return
	}
	retain, leaves := !p.chance(3), p.leaves
	if retain {
		opts = append(opts, tensor.RetainGraph())
	}
	if p.chance(5) {
		leaves = []*leaf{pick(p, leaves)}
		opts = append(opts, tensor.Only(leaves[0].T))
	}
	sums := map[*leaf][]float64{}
	for _, l := range leaves {
		sums[l] = valuesOf(zip(each(l.grad, constant), gradients(root.read(), seed.operand(root.shape), l.origins), add))
	}
	if p.chance(3) {
		opts = append(opts, tensor.OnGrad(func(*tensor.Param) { p.hook(sums[p.leaves[1]]) }))
	}
	p.doomed = p.chance(6)
	p.t.Log("Backward, retaining:", retain, "doomed:", p.doomed)
	version := p.leaves[1].version
	if p.excused(root.Backward(opts...)) {
		p.recover(p.leaves[1].version != version)
	} else {
		for l, sum := range sums {
			l.grad = sum
		}
	}
	p.freed = p.freed || !retain
}

// hook must find the Param's gradient complete: the sum over this backward and the earlier ones.
// It leaves that to accumulate further, or spends it on an update.
func (p *program) hook(sum []float64) {
	l := p.leaves[1]
	g := l.param.Grad(p.s)
	p.same("the gradient in a hook", g, sum)
	switch p.below(3) {
	case 1:
		p.update()
	case 2:
		stepped := zip(l.read(), each(sum, constant), func(w, g *number) *number { return add(w, scale(g, -0.1)) })
		p.attempt("Update by the gradient", &variable{window: l.window}, stepped, false, nil, func() {
			p.s.Update(l.param, func(w *T) { w.SubInPlace(g.MulScalar(0.1)) })
		})
		l.param.ZeroGrad()
		clear(sum)
	}
	if p.doomed && p.chance(2) {
		panic(plannedFailure)
	}
}

// differentiate asks Grad about any few tensors, and adds the answers to the pool.
// They mostly have their history, so later backwards are of a higher order, as is one that may follow at once.
func (p *program) differentiate() { p.differentiateAmong(p.pool) }

func (p *program) differentiateAmong(roots []*variable) {
	root, seed, opts := p.root(roots)
	if root == nil {
		return
	}
	var asked []*variable
	for range 1 + p.below(4) {
		anyBuffer := p.chance(2)
		v := p.pick(func(v *variable) bool {
			return v.RequiresGrad() && !v.overlapsItself() && (anyBuffer || v.buffer == p.latest)
		})
		if v == nil || p.chance(4) {
			v = pick(p, p.leaves).variable
		}
		asked = append(asked, v)
	}
	record := !p.chance(3)
	retain := record || !p.chance(4)
	if record {
		opts = append(opts, tensor.CreateGraph())
	} else if retain {
		opts = append(opts, tensor.RetainGraph())
	}
	p.doomed = p.chance(10)
	p.t.Log("Grad, recording:", record, "retaining:", retain, "doomed:", p.doomed)
	grads, err := tensor.Grad(root.T, each(asked, func(v *variable) *T { return v.T }), opts...)
	if errors.Is(err, tensor.ErrNoGradient) && slices.ContainsFunc(asked, (*variable).predatesTracking) {
		return
	}
	refused := p.excused(err)
	if p.freed = p.freed || !retain; refused {
		return
	}
	p.recorded = p.recorded || record
	all := gradients(root.read(), seed.operand(root.shape), slices.Concat(each(asked, (*variable).asked)...))
	var answers []*variable
	for i, v := range asked {
		want := all[:len(v.positions)]
		if all = all[len(want):]; !record {
			want = each(want, detach)
		}
		if p.same("Grad", grads[i], valuesOf(want)); grads[i] != nil && tame(want) {
			answers = append(answers, p.result(grads[i], want, v.shape))
		}
	}
	if p.chance(2) {
		p.differentiateAmong(answers)
	}
}
