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
		p.selection(v, dim, start)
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
		p.slice(v, dim, start, start+1+p.below(size-start), 1+p.below(2))
	}
}

func (p *program) selection(v *variable, dim, index int) *variable {
	p.t.Log("Select", dim, index)
	shape := slices.Delete(slices.Clone(v.shape), dim, dim+1)
	return p.keep(v.Select(dim, index), v.remap(shape, func(i []int) []int { return slices.Insert(i, dim, index) }), v)
}

func (p *program) slice(v *variable, dim, start, stop, step int) *variable {
	p.t.Log("SliceStep", dim, start, stop, step)
	shape := slices.Clone(v.shape)
	shape[dim] = (stop-start-1)/step + 1
	return p.keep(v.SliceStep(dim, start, stop, step), v.remap(shape, func(i []int) []int {
		i[dim] = start + i[dim]*step
		return i
	}), v)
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
	p.apply(p.maker(), a, p.source(a))
}

// apply returns the result of an op, or a if that would grow too large.
func (p *program) apply(o op, a, b *variable) *variable {
	numbers := o.on(a, b)
	if !tame(numbers) {
		return a
	}
	if !p.s.GradEnabled() {
		numbers = each(numbers, detach)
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

// noGrad takes a view, which keeps its history, or computes a constant.
func (p *program) noGrad() {
	p.t.Log("NoGrad")
	p.s.NoGrad(pick(p, []func(){p.view, p.compute, p.layer, func() { p.s.EnableGrad(p.layer) }}))
}

// recurrence fills a buffer by rows or by columns, each from the one before.
func (p *program) recurrence() {
	h, dim := p.input(5), p.below(2)
	p.pool = append(p.pool, h)
	state := p.selection(h, dim, 0)
	p.writeTo(state, copyFrom, p.source(state))
	for i := 1; i < side; i++ {
		previous := p.selection(h, dim, i-1) // which the op may donate
		next := p.apply(p.maker(), previous, p.source(previous))
		p.writeTo(p.selection(h, dim, i), p.writer(), next)
	}
}

// gate gives SwiGLU the halves of one buffer, which it then reads as a whole.
func (p *program) gate() {
	a := p.pick(func(v *variable) bool { return len(v.shape) < 2 })
	if a == nil {
		return
	}
	b := p.source(a)
	p.t.Log("Stack")
	numbers := each(slices.Concat(a.operand(a.shape), b.operand(a.shape)), copyOf)
	joint := p.result(tensor.Stack(0, a.T, b.Expand(a.shape...)), numbers, append([]int{2}, a.shape...))
	gate, up := p.selection(joint, 0, 0), p.selection(joint, 0, 1)
	if p.chance(2) { // so that the backward can find the halves alone on their buffer
		p.forget(joint)
		joint.Release()
	}
	p.apply(pick(p, []op{swiGLUOp, userSwiGLU}), gate, up)
}

// layer is a chain of ops in a frame, which leaves buffers that only the graph can see.
func (p *program) layer() { p.layerOf(p.any()) }

// residual writes the result of a layer over its input, which a Checkpoint would recompute from.
func (p *program) residual() {
	v := p.destination()
	if out := p.layerOf(p.keep(v.Transpose(0, 0), v.window, v)); slices.Contains(p.pool, v) {
		p.writeTo(v, p.writer(), out)
	}
}

func (p *program) layerOf(v *variable) *variable {
	return p.frame(func() *variable {
		for range 2 + p.below(3) {
			v = p.apply(p.maker(), v, p.source(v))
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
		multiply := pick(p, products)
		p.t.Log(multiply.name)
		p.usedOnce = p.usedOnce || multiply.once
		p.result(p.s.Nest(func() *T { return multiply.run(a.T, b.T) }), numbers, []int{a.shape[0], b.shape[1]})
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
	hadHistory := !tracked || dest.RequiresGrad()
	err := p.s.Do(func() error {
		write()
		return nil
	})
	if allowed == nil {
		if p.must(err); !hadHistory {
			dest.startTracking()
		}
		p.wroteTo(dest, numbers, tracked)
	} else if !slices.ContainsFunc(allowed, func(kind error) bool { return errors.Is(err, kind) }) {
		p.t.Fatalf("got error %v, want one of %q", err, allowed)
	}
}

func (p *program) wroteTo(dest *variable, numbers []*number, tracked bool) {
	dest.write(numbers, tracked)
	if p.wrote = true; tracked {
		p.latest = dest.buffer
	}
}

func (p *program) write() {
	dest, o := p.destination(), p.writer()
	if !dest.untracked && p.chance(3) {
		o = pick(p, modifiers)
	}
	p.writeTo(dest, o, p.source(dest))
}

// writeOverPart writes to part of a buffer with an op that saves its result, or an operand from the same buffer, and differentiates that.
func (p *program) writeOverPart() {
	v := p.pick(func(v *variable) bool { return v.RequiresGrad() && !v.isLeaf && len(v.shape) > 0 && v.shape[0] > 1 })
	if v == nil {
		return
	}
	part, src := p.slice(v, 0, 1, v.shape[0], 1), p.selection(v, 0, 1)
	p.writeTo(part, pick(p, modifiers), src)
	p.differentiateAmong([]*variable{part})
}

func (p *program) rotate() {
	v := p.destination()
	if last := len(v.shape) - 1; last >= 0 && v.shape[last] >= 2 {
		start := p.below(v.shape[last] - 1)
		pairs := p.slice(v, last, start, start+2, 1)
		p.writeTo(pairs, rotation, pairs)
	}
}

func (p *program) writeTo(dest *variable, o op, src *variable) {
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
	dest, o := p.any(), p.writer()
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
func (p *program) frame(body func() *variable) *variable {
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
	return survivor
}
