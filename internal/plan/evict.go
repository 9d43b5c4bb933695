package plan

import (
	"math"

	"github.com/slate/slate/internal/device"
)

const (
	// candidates is how many of the least recently used values are weighed for each eviction.
	candidates = 256
	// neighbourhood bounds the recipes that are counted in the cost of one.
	neighbourhood = 64
	// queuedWeight multiplies the cost of a value that queued work is about to read. It would have to come
	// straight back, from inside that work, and in a recurrence each such return starts another.
	queuedWeight = 64
)

// Costs are in bytes of memory traffic.
const (
	hostFlopsPerByte, cardFlopsPerByte = 10, 200
	// busCost is that of a byte's way to the host and back.
	busCost = 200
	// tripCost is that of starting those two copies.
	tripCost = 64 << 20
)

// Evict frees at least so many bytes, if it can, by recomputing or offloading values that are needed.
func (p *Planner) Evict(bytes int64) (freed int64, err error) {
	for freed = p.Reclaim(bytes); freed < bytes; {
		best, offload := p.parking.oldest(), true
		if best == nil {
			best, offload = p.cheapest()
		}
		if best == nil {
			break
		}
		if err := p.evict(best, offload); err != nil {
			return freed, err
		}
		freed += int64(best.bytes())
	}
	return freed, nil
}

// cheapest returns, as in Dynamic Tensor Rematerialization, the value that costs least to bring back for its size and its time unused.
// That time counts only by its logarithm, since the backward reads each saved value once, however old it is. At its full
// weight the first layers would lose even their inputs, and be computed again in long chains, while the last kept everything.
func (p *Planner) cheapest() (best *Value, offload bool) {
	least, weighed := math.Inf(1), 0
	for v := range p.residents.all {
		if v.locks > 0 || v.node == nil && !p.Offload {
			continue
		}
		cost, moves := p.evictionCost(v)
		if v.hasQueuedUser() {
			cost *= queuedWeight
		}
		if score := cost / float64(v.bytes()) / math.Log2(float64(p.clock-v.used+2)); score < least {
			best, least, offload = v, score, moves
		}
		if weighed++; weighed == candidates {
			break
		}
	}
	return best, offload
}

// evictionCost returns what it would take to bring v back, and whether that is from the host.
func (p *Planner) evictionCost(v *Value) (cost float64, offload bool) {
	cost = math.Inf(1)
	if v.node != nil && !p.thrashes(v) {
		// It needs the absent values before it, and makes those after it dearer.
		p.epoch++
		budget := neighbourhood
		cost = p.costBefore(v.node, &budget)
		budget = neighbourhood
		cost += p.costAfter(v, &budget)
	}
	moving := tripCost + float64(v.bytes())*busCost
	if p.Offload && p.host.BackedUp(v) {
		moving /= 2
	}
	if p.Offload && moving < cost {
		return moving, true
	}
	return cost, false
}

func (p *Planner) costBefore(n *node, budget *int) float64 {
	if n.seen == p.epoch {
		return 0
	}
	n.seen = p.epoch
	if *budget--; *budget < 0 {
		return p.cost(n) * float64(n.depth+1)
	}
	cost := p.cost(n)
	for in := range n.inputs {
		if in.node != nil && !in.present() {
			cost += p.costBefore(in.node, budget)
		}
	}
	return cost
}

func (p *Planner) costAfter(v *Value, budget *int) (cost float64) {
	for o := v.users; o != nil && *budget > 0; o = o.next {
		*budget--
		if n := o.node; n.seen != p.epoch && n.wanted[firmly] > 0 && n.done {
			n.seen = p.epoch
			cost += p.cost(n)
			for out := range n.outputs {
				if !out.present() {
					cost += p.costAfter(out, budget)
				}
			}
		}
	}
	return cost
}

// cost returns that of running n once. Cheap work shares its traffic with the kernel that it joins.
func (p *Planner) cost(n *node) float64 {
	bytes := 0
	for i := range n.operands {
		o := &n.operands[i]
		if v := o.out; v != nil {
			bytes += o.layout.Len() * v.DType.Size()
		} else if o.in != nil && !n.cheap {
			bytes += min(o.layout.Len(), o.in.Length) * o.in.DType.Size()
		}
	}
	switch {
	case n.cheap:
		return float64(bytes) / 4
	case p.OnHost:
		return float64(bytes) + n.Flops/hostFlopsPerByte
	}
	return float64(bytes) + n.Flops/cardFlopsPerByte
}

func (p *Planner) evict(v *Value, offload bool) (err error) {
	var data device.Offloaded
	if offload {
		if data, err = p.host.Offload(v); err != nil {
			return err
		}
		p.OffloadedBytes += int64(v.bytes())
		p.parking.spilled = max(p.parking.spilled, v.parked)
	}
	p.noteEviction(v)
	p.release(v)
	if v.offloaded, v.opened = data, false; offload {
		p.away += int64(v.bytes())
	}
	p.changed(v)
	return nil
}

func (p *Planner) reload(v *Value) (err error) {
	v.locks++
	defer func() {
		v.locks--
		p.changed(v)
	}()
	if v.Buffer, err = p.allocate(v, Actor{}); err != nil {
		return err
	}
	if err = p.host.Reload(v, v.offloaded); err != nil {
		p.host.Free(v)
		v.Buffer = nil
		return err
	}
	v.offloaded, v.used, p.away = nil, p.tick(), p.away-int64(v.bytes())
	return nil
}

// evictAtRandom is for a test.
func (p *Planner) evictAtRandom() {
	if p.Reclaim(int64(p.Chaos.IntN(2))); p.Chaos.IntN(256) == 0 {
		p.host.Collect()
	}
	var chosen []*Value
	for v := range p.residents.all {
		if v.locks == 0 && v.Length > 0 && v.stored < 3 && p.Chaos.IntN(4) == 0 {
			chosen = append(chosen, v)
		}
	}
	for _, v := range chosen {
		if v.Buffer != nil {
			_ = p.evict(v, v.node == nil || p.Chaos.IntN(4) == 0) // a value that cannot be read stays
		}
	}
}
