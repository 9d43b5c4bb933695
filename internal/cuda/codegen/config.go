package codegen

import (
	"slices"

	"github.com/slate/slate/internal/ir"
)

const (
	warp         = 32
	blockThreads = 256 // unless a group needs more
	maxThreads   = 1024
	// maxResident is the largest group that keeps its row in registers: it may use 128 for each thread.
	maxResident = 512
	maxLanes    = 32 // in one thread
	// flightBytes is how much each thread should ask of memory before it waits.
	flightBytes = 64
	// unrolledWork bounds the instructions of a kernel times its lanes in a thread, and so the time to compile it.
	unrolledWork = 2048
)

// Config is the tunable part of a variant. Threads and Group are powers of two.
type Config struct {
	Threads int // in a block
	Group   int // threads that share a tile; a flat mapping ignores it
	Unroll  int // vectors of a tile in each thread
}

// tiling is how a dimension is cut.
type tiling struct {
	vector, unroll uint8
	ragged         bool
	single         bool // a thread meets just one tile, so there is no loop
}

func (t tiling) lanes() int { return int(t.vector) * int(t.unroll) }

// Variant is all that the source of a program depends on. It is comparable, and many classes share one.
type Variant struct {
	mapping        mapping
	wide           bool
	threads, group int
	tensors        [ir.MaxTensors]strides
	dims           [ir.MaxDims]tiling
}

// Variant returns the code that runs the class's launches of p with a config.
func (c *Class) Variant(p *ir.Program, config Config) Variant {
	v := Variant{mapping: c.mapping, wide: c.wide, threads: config.Threads, group: config.Group, tensors: c.tensors}
	for _, dim := range surveyOf(p).tiled {
		e := c.dims[dim]
		needed := ceilDiv(int(e.vectors), config.Group)
		unroll := max(1, min(config.Unroll, needed, maxLanes/int(e.vector)))
		single := c.mapping == flat || c.mapping == bySlab || needed == unroll && e.vectors < longRow
		v.dims[dim] = tiling{e.vector, uint8(unroll), e.ragged, single}
	}
	return v
}

// Variants returns those that are worth a trial. The first is the one to use without any.
func (c *Class) Variants(p *ir.Program) []Variant {
	s := surveyOf(p)
	if len(s.tiled) == 0 {
		return []Variant{c.Variant(p, Config{blockThreads, 1, 1})}
	}
	longest := slices.MaxFunc(s.tiled, func(a, b int) int { return int(c.dims[a].vectors - c.dims[b].vectors) })
	e := c.dims[longest]
	most := floorPower(min(maxLanes, unrolledWork/s.laneWork) / int(e.vector))
	unroll := min(floorPower(flightBytes/c.loadBytes(p, s, longest)), most, 8)

	var variants []Variant
	for _, u := range []int{unroll, max(unroll/2, 1), min(unroll*2, most)} {
		if v := c.Variant(p, c.configFor(s, int(e.vectors), u, most)); !slices.Contains(variants, v) {
			variants = append(variants, v)
		}
	}
	return variants
}

// loadBytes returns about how much a thread reads from memory for one vector of lanes.
func (c *Class) loadBytes(p *ir.Program, s *survey, dim int) int {
	bytes := 4 * s.gathers
	for _, row := range s.rows {
		if row.dim == dim && row.load && row.streamed && c.tensors[row.tensor].zero == 0 {
			bytes += p.Tensors[row.tensor].DType.Size()
		}
	}
	return max(bytes, 2) * int(c.dims[dim].vector)
}

// configFor returns a config for rows of so many vectors, with about unroll in a thread and never over most.
func (c *Class) configFor(s *survey, vectors, unroll, most int) Config {
	// Neighbouring threads should cover a line of the cache before any takes a second vector.
	const line = 8
	unroll = min(unroll, floorPower(vectors/line))
	switch c.mapping {
	case flat:
		return Config{blockThreads, 1, unroll}
	case bySlab:
		return Config{blockThreads, min(warp, ceilPower(vectors)), unroll}
	case interleaved:
		if c.few && vectors >= maxThreads {
			return Config{maxThreads, maxThreads / line, unroll}
		}
		return Config{blockThreads, min(blockThreads/warp, ceilPower(vectors/unroll)), unroll}
	}
	if c.few {
		unroll = min(unroll, ceilPower(ceilDiv(vectors, maxResident)))
	}
	if vectors%3 == 0 && unroll > 1 && most >= 3 {
		unroll = max(unroll/4*3, 3)
	}
	group := ceilPower(ceilDiv(vectors, unroll))
	switch {
	case group <= maxResident:
	case vectors < longRow && ceilDiv(vectors, maxResident) <= most:
		group, unroll = maxResident, ceilDiv(vectors, maxResident)
	case c.few && !s.columnSums:
		group = maxThreads
	default:
		group = blockThreads
	}
	return Config{max(group, blockThreads), group, unroll}
}
