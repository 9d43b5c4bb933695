package proof

import (
	"errors"
	"slices"

	"github.com/slate/slate/tensor"
)

func (p *program) view() {
	v := p.any()
	rank := len(v.shape)
	if rank == 0 {
		p.keep(v.Expand(side), v.broadcast([]int{side}), v)
		return
	}
	dim := p.below(rank)
	size, shape := v.shape[dim], slices.Clone(v.shape)
	start := p.below(size)
	switch kind := p.below(6); {
	case kind == 0:
		p.t.Log("Select", dim, start)
		p.keep(v.Select(dim, start), v.remap(slices.Delete(shape, dim, dim+1), func(i []int) []int { return slices.Insert(i, dim, start) }), v)
	case kind == 1 && rank == 2:
		p.t.Log("T")
		p.keep(v.Transpose(0, 1), v.remap([]int{shape[1], shape[0]}, func(i []int) []int { return []int{i[1], i[0]} }), v)
	case kind == 2 && rank == 2:
		p.t.Log("Diagonal")
		p.keep(v.Diagonal(0, 1, 0), v.remap([]int{slices.Min(shape)}, func(i []int) []int { return []int{i[0], i[0]} }), v)
	case kind == 2:
		p.t.Log("Expand")
		p.keep(v.Expand(side, size), v.broadcast([]int{side, size}), v)
	case kind == 3 && v.IsContiguous():
		flat := v.window
		if flat.shape = []int{len(v.positions)}; rank == 1 && size%side == 0 {
			flat.shape = []int{side, size / side}
		}
		p.t.Log("View", flat.shape)
		p.keep(v.View(flat.shape...), flat, v)
	default:
		stop, step := start+1+p.below(size-start), 1+p.below(2)
		p.t.Log("SliceStep", dim, start, stop, step)
		shape[dim] = (stop-start-1)/step + 1
		p.keep(v.SliceStep(dim, start, stop, step), v.remap(shape, func(i []int) []int {
			i[dim] = start + i[dim]*step
			return i
		}), v)
	}
}

func (p *program) alias() {
	v := p.any()
	if p.chance(3) {
		p.t.Log("Detach")
		p.keep(v.Detach(), v.window, &variable{untracked: true, readOnly: true})
	} else if v.buffer != p.leaves[1].buffer {
		p.t.Log("Untracked")
		p.keep(v.Untracked(), v.window, &variable{untracked: true})
	}
}

func (p *program) release() {
	v := p.any()
	p.t.Log("Release")
	p.forget(v)
	v.Release()
}

func (p *program) compute() {
	a := p.any()
	p.apply(pick(p, makers), a, p.source(a))
}

// apply returns the result of an op, or a if that would grow too large.
func (p *program) apply(o op, a, b *variable) *variable {
	numbers := o.on(a, b)
	if !tame(numbers) {
		return a
	}
	p.t.Log(o.name)
	p.usedOnce = p.usedOnce || o.once
	return p.result(p.s.Nest(func() *T {
		switch {
		case o.unary:
			return o.run(p.offer(a), nil)
		case a == b:
			return o.run(a.T, a.T)
		}
		return o.run(p.offer(a), p.offer(b))
	}), numbers, a.shape)
}

// layer is a chain of ops in a frame, which leaves buffers that only the graph can see.
func (p *program) layer() {
	p.frame(func() *variable {
		v := p.any()
		for range 2 + p.below(3) {
			v = p.apply(pick(p, makers), v, p.source(v))
		}
		return v
	})
}

func (p *program) reduce() { p.mean(p.any()) }

func (p *program) mean(v *variable) *variable {
	numbers := v.operand(v.shape)
	p.t.Log("Mean")
	mean := dot(numbers, slices.Repeat([]*number{constant(1 / float64(len(numbers)))}, len(numbers)))
	return p.result(p.offer(v).Mean(), []*number{mean}, nil)
}

// join leaves one handle, through which gradient reaches all that the program has computed.
func (p *program) join() {
	all := slices.Clone(p.pool)
	total := p.input(4)
	for _, v := range all {
		if !v.broadcastsTo(total.shape) {
			v = p.mean(v)
		}
		total = p.result(total.Donate().Add(v.Donate()), zip(total.read(), v.operand(total.shape), add), total.shape)
	}
	p.pool = []*variable{total}
}

func (p *program) product() {
	a := p.any()
	b := p.pick(func(b *variable) bool { return len(a.shape) == 2 && len(b.shape) == 2 && b.shape[0] == a.shape[1] })
	if b == nil {
		return
	}
	left, right := a.operand(a.shape), b.operand(b.shape)
	var numbers []*number
	for row := range slices.Chunk(left, a.shape[1]) {
		for j := range b.shape[1] {
			numbers = append(numbers, dot(row, each(slices.Collect(slices.Chunk(right, b.shape[1])), func(r []*number) *number { return r[j] })))
		}
	}
	if tame(numbers) {
		p.t.Log("MatMul")
		p.result(a.MatMul(b.T), numbers, []int{a.shape[0], b.shape[1]})
	}
}

// destination mostly picks something that may be written.
func (p *program) destination() *variable {
	if v := p.pick(func(v *variable) bool { return !v.readOnly && !v.isLeaf }); v != nil && !p.chance(5) {
		return v
	}
	return p.any()
}

// attempt runs a write to dest, which must be refused with the given kind of error if that is not
// nil, or if no write to dest is allowed. Otherwise the model gets the numbers.
func (p *program) attempt(name string, dest *variable, numbers []*number, tracked bool, refusal error, write func()) {
	if !tame(numbers) {
		return
	}
	p.t.Log(name)
	var allowed []error
	if refusal != nil {
		allowed = append(allowed, refusal)
	}
	if dest.readOnly {
		allowed = append(allowed, tensor.ErrReadOnly)
	}
	if dest.overlapsItself() {
		allowed = append(allowed, tensor.ErrOverlap)
	}
	err := p.s.Do(func() error {
		write()
		return nil
	})
	if allowed == nil {
		p.must(err)
		dest.write(numbers, tracked)
		p.wrote = true
	} else if !slices.ContainsFunc(allowed, func(kind error) bool { return errors.Is(err, kind) }) {
		p.t.Fatalf("got error %v, want one of %q", err, allowed)
	}
}

func (p *program) write() {
	dest, ops := p.destination(), writers
	if !dest.untracked && p.chance(3) {
		ops = modifiers
	}
	o, src := pick(p, ops), p.source(dest)
	var refusal error
	switch {
	case dest.isLeaf && !dest.untracked:
		refusal = tensor.ErrLeaf
	case dest.untracked && !o.unary && src.RequiresGrad():
		refusal = tensor.ErrReadOnly
	}
	numbers := o.on(dest, src)
	p.attempt(o.name, dest, numbers, !dest.untracked, refusal, func() { o.run(dest.T, src.T) })
}

// writeOutside writes inside NoGrad, which is for leaves and tensors with no history.
func (p *program) writeOutside() {
	dest, o := p.any(), pick(p, writers)
	src := p.source(dest)
	var refusal error
	if dest.RequiresGrad() && !dest.isLeaf {
		refusal = tensor.ErrReadOnly
	}
	numbers := o.on(dest, src)
	p.attempt("NoGrad "+o.name, dest, numbers, false, refusal, func() { p.s.NoGrad(func() { o.run(dest.T, src.T) }) })
}

// launch writes behind autograd's back, from a kernel or from Go.
func (p *program) launch() {
	dest := p.destination()
	src := p.source(dest)
	numbers := src.operand(dest.shape)
	slices.Reverse(numbers)
	around := &variable{window: dest.window, readOnly: dest.buffer == p.leaves[1].buffer}
	if p.chance(3) {
		p.attempt("Borrow", around, numbers, false, nil, func() {
			tensor.Borrow(dest.Untracked(), func(values []float64) { copy(values, valuesOf(numbers)) })
		})
		return
	}
	p.attempt("Launch", around, numbers, false, nil, func() { reverse(dest.Untracked(), src.Detach().Expand(dest.shape...)) })
}

func (p *program) update() {
	l := p.leaves[1]
	p.attempt("Update", &variable{window: l.window}, each(l.read(), sin), false, nil, func() {
		p.s.Update(l.param, func(w *T) { w.SinInPlace() })
	})
}

func (p *program) block(depth int) {
	p.frame(func() *variable {
		p.steps(depth, 8)
		return p.any()
	})
}

// frame runs body in a Nest or a Checkpoint.
func (p *program) frame(body func() *variable) {
	frame, name := p.s.Nest, "Nest"
	if p.chance(2) {
		frame, name = p.s.Checkpoint, "Checkpoint"
	}
	p.t.Log(name, "{")
	outside := slices.Clone(p.pool)
	var survivor *variable
	frame(func() *T {
		survivor = body()
		return survivor.T
	})
	p.t.Log("}")
	p.pool = slices.DeleteFunc(p.pool, func(v *variable) bool { return v != survivor && !slices.Contains(outside, v) })
}

// root returns a tensor to start a backward from, or nil, and the options that both kinds of backward share.
func (p *program) root() (root, seed *variable, opts []tensor.BackwardOption) {
	if root = p.pick(func(v *variable) bool { return v.RequiresGrad() }); root == nil {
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
	root, seed, opts := p.root()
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
	if !p.strict && p.chance(4) {
		opts = append(opts, tensor.OnGrad(func(*tensor.Param) { p.update() }))
	}
	outputs, seeds := root.read(), seed.operand(root.shape)
	p.t.Log("Backward, retaining:", retain)
	if p.excused(root.Backward(opts...)) {
		p.leaves[1].param.ZeroGrad()
		p.leaves[0].ZeroGrad()
		clear(p.leaves[0].grad)
		clear(p.leaves[1].grad)
		return
	}
	p.freed = p.freed || !retain
	for _, l := range leaves {
		for i, g := range gradients(outputs, seeds, l.initial) {
			l.grad[i] += g.value
		}
	}
}

// differentiate adds a gradient with its history to the pool, so later backwards are of a higher order.
func (p *program) differentiate() {
	root, seed, opts := p.root()
	if root == nil {
		return
	}
	l := pick(p, p.leaves)
	p.t.Log("Grad")
	grads, err := tensor.Grad(root.T, tensors{l.T}, append(opts, tensor.CreateGraph())...)
	if p.excused(err) {
		return
	}
	p.recorded = true
	want := gradients(root.read(), seed.operand(root.shape), l.initial)
	if p.same("Grad", grads[0], valuesOf(want)); grads[0] != nil && tame(want) {
		p.result(grads[0], want, l.shape)
	}
}
