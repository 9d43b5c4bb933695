package plan

// Region is a part of the program whose results it asks to have recomputed in place of being kept. Their
// recipes are remembered however small they are, and what those read from outside is kept for them.
//
// A recipe is the device's work, not the Go code that asked for it. So running it again has no side
// effects, draws the same random numbers and reads the same values.
type Region struct {
	p       *Planner
	start   int64
	results []*Value
	held    []*Value
}

// Begin starts a region. It returns nil inside another, which covers the same work.
func (p *Planner) Begin() *Region {
	if p.region != nil {
		return nil
	}
	p.region = &Region{p: p, start: p.tick()}
	return p.region
}

// Capturing reports whether a region is open.
func (p *Planner) Capturing() bool { return p.region != nil }

// Pause leaves what is done until resume is called out of the region.
func (p *Planner) Pause() (resume func()) {
	region := p.region
	p.region = nil
	return func() { p.region = region }
}

func (r *Region) read(v *Value) {
	if r != nil && !v.blank && (v.node == nil || v.born < r.start) {
		r.held = append(r.held, v)
		r.p.hold(v, atAll, 1)
	}
}

func (r *Region) made(v *Value) {
	if r != nil {
		r.results = append(r.results, v)
	}
}

// A summary is at most this share of an operand, at most so many recipes before it.
const summaryShare, summaryDepth = 32, 4

// summarises reports whether v is all that is needed of some work on a far larger result, as the first product of an adapter
// is, or all that would make that work run again. Keeping it costs little, where computing it again would need that result in memory.
func (v *Value) summarises() bool {
	for other := range v.node.outputs {
		if other != v && other.claimed() {
			return other.reachable() && other.bytes() > v.bytes()
		}
	}
	return v.claimed() && v.follows(v.bytes()*summaryShare, summaryDepth)
}

// follows reports whether v is computed from a result of so many bytes, by way of values that no backward reads.
func (v *Value) follows(bytes, depth int) bool {
	for i := range v.node.operands {
		switch o := &v.node.operands[i]; {
		case o.in == nil || o.in.node == nil:
		case o.layout.Len()*o.in.DType.Size() >= bytes, depth > 1 && !o.in.claimed() && o.in.follows(bytes, depth-1):
			return true
		}
	}
	return false
}

// End ends the region, and its results that have no handle give up their memory, but for summaries. If keepResults
// is set, the others keep theirs. Otherwise they give it up with their last handle.
func (r *Region) End(keepResults bool) {
	if r == nil {
		return
	}
	p := r.p
	p.region = nil
	for _, v := range r.results {
		switch {
		case v.node == nil:
		case v.reachable() && !keepResults:
			v.makeTransient()
		case v.reachable() && v.present() && (!p.Remember || !p.large(v)):
			p.dropRecipe(v)
		case v.summarises():
		case !v.reachable() && v.locks == 0 && !v.hasQueuedUser():
			p.release(v)
		}
		p.propagate(v)
	}
	for _, v := range r.held {
		if p.hold(v, atAll, -1); keepResults {
			p.park(v, r.start)
		}
	}
	p.tidy()
}
