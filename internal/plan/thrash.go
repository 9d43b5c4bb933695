package plan

// Where the values that a recomputation needs keep evicting each other, each starts another, and the time grows
// exponentially with the depth of the model. So a value is evicted only a few times unless the program gets further.
// A budget that cannot be kept in that way is too small.

const maxEvictions = 3

// evictions counts those of a value since the program last got further.
type evictions struct {
	since int64
	count int
}

func (p *Planner) noteEviction(v *Value) {
	if v.evictions.since != p.progress {
		v.evictions = evictions{since: p.progress}
	}
	v.evictions.count++
}

func (p *Planner) thrashes(v *Value) bool {
	return v.evictions.since == p.progress && v.evictions.count >= maxEvictions
}
