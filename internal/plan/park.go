package plan

import "slices"

// What just one region keeps for its recipes is parked: it lies idle until the backward, which takes the latest first.
// So its copies to and from the host can run beside other work, and it is the first to be evicted. Those that the last
// pass had to offload are backed up at once, and each that the backward has done with makes room for the next to come back.

// window is how many parked values the backward should have at hand: two for the block that it is in, and two for the next.
const window = 4

// parking holds the parked values of a pass, which lasts until a region follows the end of one of them.
type parking struct {
	values  []*Value // oldest first; nil where one has left
	start   int64    // of the first region
	turned  bool     // a value has ended
	vacated int      // how many have since the last prefetch
	credit  int      // how many more the backward may fetch ahead, into memory that is free
	// spilled is how many of the first values cover all that have been offloaded, and spilledBefore the same for the last pass.
	spilled, spilledBefore int
}

// park notes that the region with the given start has read v.
func (p *Planner) park(v *Value, region int64) {
	if !p.Offload || v.region == region || !p.Manages(v) || !v.needed(firmly) {
		return
	}
	k := &p.parking
	if k.turned || k.start == 0 {
		for _, old := range k.values {
			k.remove(old)
		}
		*k = parking{start: region, credit: window, spilledBefore: k.spilled}
	}
	again := v.region >= k.start
	if v.region = region; again && v.parked >= len(k.values)-1 {
		return // a region that continues the last one reads it at the same time in the backward
	}
	if again || v.Buffer == nil {
		k.remove(v)
		return
	}
	k.values = append(k.values, v)
	if v.parked = len(k.values); v.parked <= k.spilledBefore {
		_ = p.host.BackUp(v) // if that fails, so does an eviction, which says why
	}
}

func (k *parking) remove(v *Value) {
	if v != nil && v.parked > 0 {
		k.values[v.parked-1], v.parked = nil, 0
	}
}

// end notes that nothing needs v any more.
func (k *parking) end(v *Value) {
	k.remove(v)
	k.turned, k.vacated = true, k.vacated+1
	for len(k.values) > 0 && k.values[len(k.values)-1] == nil {
		k.values = k.values[:len(k.values)-1]
	}
}

// oldest returns the parked value in memory that will be read last, or nil. The latest is spared, since it is read next.
func (k *parking) oldest() *Value {
	for _, v := range k.values[:max(len(k.values)-1, 0)] {
		if v != nil && v.Buffer != nil && v.locks == 0 && !v.shared && !v.hasQueuedUser() && v.needed(firmly) {
			return v
		}
	}
	return nil
}

// prefetch starts to bring back the latest parked values: as many as have ended, and in a backward
// enough to fill the window, if that takes no more memory than the step has had. It is called between launches.
func (p *Planner) prefetch(backward bool) {
	k := &p.parking
	for i, v := range slices.Backward(k.values[:min(k.spilled, len(k.values))]) {
		fills := backward && k.credit > 0 && i >= len(k.values)-window
		if k.vacated == 0 && !fills {
			break
		}
		if v == nil || v.offloaded == nil || !v.needed(firmly) {
			continue
		}
		if k.vacated > 0 {
			k.vacated--
		} else if p.host.Crowded(v.bytes()) {
			break
		} else {
			k.credit--
		}
		if p.reload(v) != nil { // it is tried again when v is read
			break
		}
	}
	k.vacated = 0
}
