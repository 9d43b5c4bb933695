package tensor

import (
	"cmp"
	"slices"

	"github.com/slate/slate/internal/storage"
)

// inLockOrder sorts params, and returns them.
func inLockOrder(params []*Param) []*Param {
	slices.SortFunc(params, func(a, b *Param) int { return cmp.Compare(a.id, b.id) })
	return params
}

func (bridged) UpdateTogether(s *Scope, op string, params []*Param, update func()) {
	s.together(op, params, func(p *Param) *storage.Cell { return &p.value }, func(p *Param) { p.spoiled.Store(true) }, update)
}

func (bridged) UpdateGradsTogether(s *Scope, op string, params []*Param, update func()) {
	s.together(op, params, func(p *Param) *storage.Cell { return &p.grad }, func(p *Param) { p.markFailed(false) }, update)
}

// together runs update, which overwrites one cell of each Param. Every copy that those writes
// would cause is made first, and the locks are held throughout, so that no reader can cause another.
func (s *Scope) together(op string, params []*Param, cellOf func(*Param) *storage.Cell, mark func(*Param), update func()) {
	c := s.beginOn(op, params...)
	defer c.end()
	before := make([]stamp, 0, len(params))
	for _, p := range inLockOrder(slices.Clone(params)) {
		defer c.lock(cellOf(p))()
		st, err := c.mem.Write(cellOf(p))
		if c.must(err); st != nil {
			t := c.handle(st, p.l, nil, writable)
			c.must(c.mem.PrepareWrite(t.view()))
			before = append(before, stampOf(t))
		}
	}
	finished := false
	defer func() {
		if !finished && slices.ContainsFunc(before, func(s stamp) bool { return !s.current() }) {
			for _, p := range params {
				mark(p)
			}
		}
	}()
	c.callback(update)
	finished = true
}

func (bridged) AwaitGrads(s *Scope, params *[]*Param) {
	if s != nil && !slices.Contains(s.awaited, params) {
		s.awaited = append(s.awaited, params)
	}
}

// unreached returns the awaited Params that the pass does not reach, but to which an earlier one gave a gradient.
func (p *pass) unreached() (params []*Param) {
	if p.hooks == nil || p.awaited == nil {
		return nil
	}
	seen := make(map[*Param]bool, len(p.params))
	for _, n := range p.plan {
		if p.accumulates(n) {
			seen[n.Op.param] = true
		}
	}
	for _, set := range p.awaited {
		for _, param := range *set {
			if !seen[param] && (param.gradFailed.Load() || p.hasGrad(param)) {
				seen[param], params = true, append(params, param)
			}
		}
	}
	return params
}

func (s *Scope) hasGrad(p *Param) bool {
	defer s.lock(&p.grad)()
	st := s.mem.Read(&p.grad)
	if st != nil {
		st.Release()
	}
	return st != nil
}

// finishUnreached calls the hooks for the unreached Params, whose gradients are complete too.
func (p *pass) finishUnreached() {
	p.late = p.unreached()
	for _, param := range p.late {
		p.callHooks(param)
	}
}

// endHooks marks the unreached Params if the pass failed after an update, and lets go of all that keeps Params reachable.
func (p *pass) endHooks(finished bool) {
	if !finished && p.updated {
		for _, param := range append(p.late, p.unreached()...) {
			param.markFailed(true)
		}
	}
	if p.hooks != nil {
		p.hooks, p.late, p.awaited = nil, nil, nil
	}
}
