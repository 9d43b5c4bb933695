package plan

import (
	"cmp"
	"errors"
	"slices"
)

const (
	// maxQueue is the length at which the older half of the queue runs. The other half shows what that must keep.
	maxQueue = 4096
	// lookahead is how much dear work waits for a device that runs by itself. More would leave it idle.
	lookahead = 8
)

func (p *Planner) enqueue(n *node, operands []Operand) error {
	p.link(n, operands, false)
	p.queue = append(p.queue, n)
	if p.markQueued(n); !n.cheap && !n.by.Backward {
		p.lastDear = n
	}
	p.tidy()
	p.prefetch(n.by.Backward)
	switch {
	case p.Chaos != nil:
		return p.misbehave()
	case len(p.queue) >= maxQueue:
		return p.drain(Full, maxQueue/2)
	case !p.OnHost && p.dear > lookahead:
		return p.drain(Idle, 1+slices.IndexFunc(p.queue, func(n *node) bool { return n.queued && !n.cheap }))
	}
	return nil
}

func (p *Planner) markQueued(n *node) {
	if !n.queued {
		n.queued = true
		p.countWaiting(n, 1)
	}
}

func (p *Planner) dequeue(n *node) {
	if n.queued {
		n.queued = false
		p.countWaiting(n, -1)
	}
	if n == p.lastDear {
		p.lastDear = nil
	}
}

func (p *Planner) countWaiting(n *node, delta int32) {
	kind := 0
	if !n.cheap {
		kind = 1
		p.dear += int(delta)
	}
	for in := range n.inputs {
		if in.waiting[kind] += delta; in.transient {
			p.dirty = append(p.dirty, in)
		}
	}
}

// Flush runs all queued work whose results the program may read.
func (p *Planner) Flush(why Reason) error {
	defer func() { p.stepwise = p.stepwise && p.inPass }()
	if err := p.settle(); err != nil || len(p.queue)+len(p.passed)+len(p.reserved) == 0 {
		return err
	}
	err := p.drain(why, len(p.queue))
	passed, reserved := p.passed, p.reserved
	p.passed, p.reserved, p.orphaned = nil, nil, 0
	// The latest come first, so that one kernel can store the earlier on its way.
	for _, v := range slices.Backward(passed) {
		if err == nil && v.awaited() {
			err = p.materialize(v)
		}
		// Nothing would be gained by evicting it, and its recipe may be a whole model.
		if v.Buffer != nil && !p.large(v) && !v.transient && p.region == nil {
			p.dropRecipe(v)
		}
	}
	for _, v := range reserved {
		if err == nil && v.blank && v.reachable() {
			err = p.materialize(v)
		}
	}
	if clear(passed); p.passed == nil {
		p.passed = passed[:0]
	}
	p.tidy()
	return err
}

// awaited reports whether v is a result that the program has yet to use.
func (v *Value) awaited() bool { return v.missing() && v.reachable() && !v.guessed }

// drain takes the first count nodes from the queue, and runs those that are dear. After an
// error the rest are left as recipes, to be tried again if their results are read.
func (p *Planner) drain(why Reason, count int) error {
	if count == 0 {
		return nil
	}
	queue := p.queue
	nodes := queue[:count:count]
	p.queue = queue[count:]
	p.Stretches++
	p.host.Cut(why, count)
	err := p.runStretch(nodes)
	for _, n := range slices.Backward(nodes) {
		for out := range n.outputs {
			// A chain of cheap work must not grow without end.
			if err == nil && why == Full && out.missing() && out.hasQueuedUser() {
				err = p.materialize(out)
			}
		}
	}
	if len(p.passed) > maxQueue {
		p.passed = slices.DeleteFunc(p.passed, func(v *Value) bool { return !v.awaited() })
	}
	for _, n := range nodes {
		for out := range n.outputs {
			if out.reachable() && !out.guessed {
				p.passed = append(p.passed, out)
			}
		}
	}
	if clear(nodes); len(p.queue) == 0 {
		p.queue = queue[:0]
	}
	return err
}

// runInOrder runs those of some queued nodes that are not inlined, and takes them all off the queue.
func (p *Planner) runInOrder(nodes []*node) (err error) {
	start := 0
	for i, n := range nodes {
		last := i == len(nodes)-1
		inlined := p.inlines(n)
		if inlined && !last {
			continue
		}
		if p.stepwise && len(p.locked) == 0 {
			p.progress++
		}
		if err == nil && !inlined && n.missing() {
			err = p.accompany(n, nodes[i+1:], p.queue)
		}
		if err == nil && !inlined && n.missing() {
			err = p.compute(n)
		}
		for _, passed := range nodes[start : i+1] {
			p.dequeue(passed)
		}
		if err == nil {
			err = p.condense(nodes[start : i+1])
		}
		start = i + 1
		p.tidy()
	}
	return err
}

// condense computes those results of cheap nodes that take less memory than their recipes are keeping.
func (p *Planner) condense(nodes []*node) error {
	p.epoch++
	epoch := p.epoch
	for _, n := range slices.Backward(nodes) {
		for out := range n.outputs {
			// One that queued work is about to read is left for that to inline.
			if n.seen == epoch || !n.cheap || !out.missing() || out.waiting[1] > 0 {
				continue
			}
			if n.mayFree() && p.savings(out, epoch) > out.bytes() {
				if err := p.materialize(out); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// mayFree reports whether running n could end the need for a value. It cannot while the program or a backward needs all that it reads.
func (n *node) mayFree() bool {
	for in := range n.inputs {
		if in.blank || !in.named(firmly) {
			return true
		}
	}
	return false
}

// placeholder stands for memory that a value is about to have.
type placeholder struct{}

func (placeholder) Bytes() int { return 0 }

// suppose counts needs as if values, which are not present, were in memory. It calls look with those whose needs that changes.
func (p *Planner) suppose(values []*Value, look func(changed []*Value)) {
	start := len(p.dirty)
	for _, v := range values {
		v.Buffer = placeholder{}
		p.propagate(v)
	}
	look(p.dirty[start:])
	for _, v := range values {
		v.Buffer = nil
		p.propagate(v)
	}
	clear(p.dirty[start:])
	p.dirty = p.dirty[:start]
}

// savings returns the bytes that computing v would let go of. It marks the recipes that would then have no use.
func (p *Planner) savings(v *Value, epoch int64) (bytes int) {
	p.suppose([]*Value{v}, func(changed []*Value) {
		p.epoch++
		for _, other := range changed {
			switch {
			case other == v || other.seen == p.epoch || other.needed(firmly):
			case other.Buffer != nil && !other.shared && !other.blank:
				bytes += other.bytes()
			case other.node != nil:
				other.node.seen = epoch
			}
			other.seen = p.epoch
		}
	})
	return bytes
}

// Force puts the value of x in memory, for the caller to use before it asks for anything else.
func (p *Planner) Force(x *Variable, why Reason) error {
	if err := p.settle(); err != nil {
		return err
	}
	v := x.value
	if v.Buffer != nil && (why != Read || len(p.queue)+len(p.passed) == 0) {
		return nil
	}
	p.progress++
	p.noteRead(v)
	p.hold(v, firmly, 1)
	var err error
	switch {
	case why == Read:
		err = p.Flush(why)
	case v.node != nil && v.node.queued && !p.ready(v.node):
		err = p.drain(why, 1+slices.Index(p.queue, v.node))
	}
	if err == nil {
		err = p.materialize(v)
	}
	if v.Buffer != nil {
		v.transient = false
	}
	p.hold(v, firmly, -1)
	p.tidy()
	return err
}

// materialize puts v, which is firmly needed, in memory. The dear work that leads to it runs in the order of the program.
func (p *Planner) materialize(v *Value) (err error) {
	if v.Buffer == nil && v.node != nil && v.offloaded == nil {
		if earlier := p.ancestors(v.node); earlier != nil {
			for _, n := range earlier {
				p.markQueued(n)
			}
			last := len(earlier) - 2
			for p.inlines(earlier[last]) {
				last--
			}
			defer func() {
				for _, n := range earlier[last+1:] {
					p.dequeue(n)
				}
				p.tidy()
			}()
			err = p.runInOrder(earlier[:last+1])
		}
	}
	switch {
	case err != nil || v.Buffer != nil:
	case v.offloaded != nil:
		err = p.reload(v)
	case v.blank:
		v.Buffer, err = p.allocate(v, Actor{})
	case v.node != nil:
		err = p.compute(v.node)
	case v.needed(firmly): // else a collection has found meanwhile that it is not
		panic("plan: a value that is needed has been lost")
	}
	return err
}

// ancestors returns the recipes that must run before that of n, oldest first, and then n. If all are inlined, it returns nil.
// A retry adds the work that was skipped on the way to n, such as the sum of a gradient, or that would need them all again.
func (p *Planner) ancestors(n *node) []*node {
	p.epoch++
	n.seen = p.epoch
	found := append(make([]*node, 0, 16), n)
	for next := 0; next < len(found); next++ {
		for in := range found[next].inputs {
			if in.node != nil && !in.present() {
				found = p.appendUnseen(found, in.node)
			}
		}
		if p.retrying && len(p.locked) == 0 {
			for m := range found[next].skippedReaders(n) {
				found = p.appendUnseen(found, m)
			}
		}
	}
	if !slices.ContainsFunc(found[1:], func(m *node) bool { return !p.inlines(m) }) {
		return nil
	}
	return append(slices.SortedFunc(slices.Values(found[1:]), func(a, b *node) int { return cmp.Compare(a.seq, b.seq) }), n)
}

// appendUnseen appends n, unless the latest walk has been to it.
func (p *Planner) appendUnseen(nodes []*node, n *node) []*node {
	if n.seen == p.epoch {
		return nodes
	}
	n.seen = p.epoch
	return append(nodes, n)
}

// blame gives an error the actor of the work that met it, unless it has one.
func blame(err error, by Actor) error {
	if _, blamed := errors.AsType[*Failure](err); err == nil || blamed {
		return err
	}
	return &Failure{by, err}
}

// misbehave makes, for a test, choices that are as good as any for the values.
func (p *Planner) misbehave() error {
	var err error
	switch p.Chaos.IntN(16) {
	case 0:
		err = p.Flush(Full)
	case 1:
		err = p.drain(Full, p.Chaos.IntN(len(p.queue)+1))
	case 2:
		err = p.drain(Idle, p.Chaos.IntN(len(p.queue)+1))
	}
	return err
}
