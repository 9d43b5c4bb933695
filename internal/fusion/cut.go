package fusion

import (
	"math/bits"
	"slices"
)

// What it costs to have one byte of a value in memory for later, in the units of the cut. Memory counts
// for most, so the cut keeps what is smallest, and of equals what takes the least traffic.
const (
	readCost   = 32
	writeCost  = 16
	memoryCost = 128
	// maxArithmetic bounds the work for each element that a later kernel may be left to repeat.
	maxArithmetic = 32
	// maxReads bounds the values of its own length or more that a later kernel may be left to read for one.
	// They must all be in memory at once.
	maxReads = 3
	// statistic is how many times smaller than the largest operand a value must be to be kept whatever the cut says.
	statistic = 16
)

// cutAlone is cut for a root that is launched as it is.
func (g *Graph) cutAlone() (transient []int) {
	root := &g.Ops[0]
	if !root.Form.Inlinable() || g.updated() != nil {
		return nil
	}
	var leaves []int
	for _, o := range root.Operands {
		if o.In != None && !g.Values[o.In].is(Blank) && !slices.Contains(leaves, o.In) {
			leaves = append(leaves, o.In)
		}
	}
	_, transient = g.cut(leaves, nil, nil)
	return transient
}

// cut chooses the cheapest set of values from which all that are Live can be computed again. It returns
// the inner values to store, which are storable, and the root's Live results that are not worth keeping.
func (g *Graph) cut(leaves, inner []int, storable func(v int) bool) (kept, transient []int) {
	results := g.Ops[0].results()
	all := slices.Concat(leaves, inner, results)
	largest := 0
	for _, v := range all {
		largest = max(largest, g.Values[v].bytes())
	}
	computed := slices.Concat(inner, results)
	forced := g.forced(computed, func(v int) bool { return g.Values[v].Op == 0 || storable(v) }, largest/statistic)

	// Each value is an edge from vertex 2v to 2v+1, which is cut if the value is kept.
	source, sink := 2*len(g.Values), 2*len(g.Values)+1
	net := newNetwork(sink + 1)
	for _, v := range all {
		value := &g.Values[v]
		bytes, cost := int64(value.bytes()), unlimited
		switch leaf := slices.Contains(leaves, v); {
		case leaf && value.is(Dispensable):
			cost = bytes * (memoryCost + writeCost) // a little less than keeping a result of that size, unless that reads more
		case leaf && value.is(Live), forced[v]:
			cost = bytes * readCost
		case leaf:
			cost = bytes * (readCost + memoryCost)
		case value.Op == 0:
			cost = bytes * (readCost + memoryCost - 1) // it is written anyway
		case storable(v):
			cost = bytes * (readCost + memoryCost + writeCost)
		}
		net.add(2*v, 2*v+1, cost)
		if !slices.Contains(computed, v) || forced[v] {
			net.add(source, 2*v, unlimited)
			continue
		}
		for _, o := range g.Ops[value.Op].Operands {
			if slices.Contains(all, o.In) {
				net.add(2*o.In+1, 2*v, unlimited)
			}
		}
		if value.is(Live) {
			net.add(2*v+1, sink, unlimited)
		}
	}
	nearSource := net.minimumCut(source, sink)
	for _, v := range computed {
		keep := forced[v] || nearSource[2*v] && !nearSource[2*v+1]
		switch value := &g.Values[v]; {
		case value.Op != 0 && keep:
			kept = append(kept, v)
		case value.Op == 0 && !keep && value.is(Live):
			transient = append(transient, v)
		}
	}
	return kept, transient
}

// forced marks the values to keep whatever their size: those that are wanted, small or dear to repeat.
func (g *Graph) forced(computed []int, storable func(v int) bool, small int) map[int]bool {
	forced, needs := map[int]bool{}, map[int]uint64{}
	// opsFor returns a bit for each op that computing v again would take.
	var opsFor func(v int) uint64
	opsFor = func(v int) uint64 {
		if ops, known := needs[v]; known || !slices.Contains(computed, v) {
			return ops
		}
		value := &g.Values[v]
		ops, arithmetic := uint64(1)<<value.Op, 0
		for _, o := range g.Ops[value.Op].Operands {
			ops |= opsFor(o.In)
		}
		var reads []int
		for rest := ops; rest != 0; rest &= rest - 1 {
			op := &g.Ops[bits.TrailingZeros64(rest)]
			arithmetic += op.Form.arithmetic
			for _, o := range op.Operands {
				if o.In != None && needs[o.In] == 0 && !g.Values[o.In].is(Blank) && g.Values[o.In].Length >= value.Length && !slices.Contains(reads, o.In) {
					reads = append(reads, o.In)
				}
			}
		}
		dear := arithmetic > maxArithmetic || len(reads) > maxReads
		// Where the order of a sum is free, two kernels that each made it could disagree.
		unrepeatable := !g.Exact && value.Op != 0 && g.Ops[value.Op].Form.sums
		if (value.is(Wanted) || value.is(Live) && (value.bytes() <= small || dear || unrepeatable)) && storable(v) {
			forced[v], ops = true, 0
		}
		needs[v] = ops
		return ops
	}
	for _, v := range computed {
		opsFor(v)
	}
	return forced
}
