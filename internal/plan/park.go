package plan

import "slices"

// What a region keeps for its recipes is parked: it lies idle until the backward, which takes the latest first. So its
// copies to and from the host can run beside other work. Those that the last pass had to offload are backed up at
// once, and each that the backward has done with makes room for the next to come back.

// parking holds the parked values of the present pass.
type parking struct {
	values  []*Value // oldest first
	vacated int      // how many have ended since the last prefetch
	// spilled is how many of the first values cover all that have been offloaded, and spilledBefore the same for the last pass.
	spilled, spilledBefore int
}

func (p *Planner) park(v *Value) {
	if !p.Offload || v.parked > 0 || v.Buffer == nil || !p.Manages(v) || !v.needed(firmly) {
		return
	}
	k := &p.parking
	k.values = append(k.values, v)
	if v.parked = len(k.values); v.parked <= k.spilledBefore {
		_ = p.host.BackUp(v) // if that fails, so does an eviction, which says why
	}
}

// unpark notes that nothing needs v any more.
func (k *parking) unpark(v *Value) {
	k.values[v.parked-1], v.parked = nil, 0
	k.vacated++
	for len(k.values) > 0 && k.values[len(k.values)-1] == nil {
		k.values = k.values[:len(k.values)-1]
	}
	if len(k.values) == 0 {
		k.vacated, k.spilled, k.spilledBefore = 0, 0, k.spilled
	}
}

// prefetch starts to bring back the latest parked values, as many as have ended. It is called between launches.
func (p *Planner) prefetch() {
	k := &p.parking
	for _, v := range slices.Backward(k.values[:min(k.spilled, len(k.values))]) {
		if k.vacated == 0 {
			break
		}
		if v != nil && v.offloaded != nil && v.needed(firmly) {
			if k.vacated--; p.reload(v) != nil { // it is tried again when v is read
				break
			}
			v.used = v.born // the oldest is still the last to be read
		}
	}
	k.vacated = 0
}
