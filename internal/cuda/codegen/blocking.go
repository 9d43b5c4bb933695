package codegen

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

const (
	// sizeUnit is the lanes to which the size of a dimension is rounded in the class of a tiled launch.
	sizeUnit = 16
	// largestTile is the most lanes along a range that a back end cuts.
	largestTile = 256
	stripRows   = 16
	panelWidth  = 64
	groupWarps  = 4 // that run one wgmma
	copyWarps   = 2 // that copy eight rows at once, after which the order of chunks repeats
	// maxHeld is the most lanes of one value that a thread holds.
	maxHeld = 256
	// sumRegisters is how many registers of a thread its sums may take, before the rest spill.
	// That holds for up to roomyThreads on a multiprocessor, and more must share theirs.
	sumRegisters, roomyThreads = 200, 256
	maxTrials                  = 4
)

// Card is what the code of a tiled program depends on in a GPU.
type Card struct {
	Capability   int // such as 75 for 7.5
	SharedMemory int // the most bytes that a block may ask for
}

// Hopper is the card for which source is written if there is none.
var Hopper = Card{Capability: 90, SharedMemory: 227 << 10}

// HasTensorCores reports whether the card multiplies half types on those.
func (c Card) HasTensorCores() bool { return c.Capability >= 80 }

// engine is what multiplies the factors of a half type.
type engine uint8

const (
	plainEngine engine = iota // the ordinary arithmetic, as for all other types
	warpEngine                // mma.sync
	groupEngine               // wgmma
)

// Blocking is the tunable part of a variant of a tiled program.
type Blocking struct {
	Warps int
	// The lanes of the first tile of the grid, of any other, and of a Tiles loop.
	Rows, Columns, Step int
	Stages              int // the tiles of a loop's factors that shared memory holds
	Blocks              int // that should fit a multiprocessor
}

// Each list starts with the best guess for a large launch, and ends with what fits nearly anything.
var (
	groupProducts = []Blocking{{8, 128, 256, 64, 4, 1}, {8, 128, 128, 64, 3, 2}, {4, 64, 128, 64, 4, 1}, {4, 64, 64, 64, 2, 1}}
	groupPasses   = []Blocking{
		{4, 64, 64, 64, 2, 4}, {4, 64, 64, 64, 2, 3}, {8, 128, 64, 64, 2, 2}, {4, 64, 64, 32, 2, 3},
		{4, 64, 64, 64, 2, 1}, {4, 64, 64, 32, 2, 1}, {4, 64, 64, 16, 2, 1},
	}
	warpProducts  = []Blocking{{4, 128, 128, 64, 3, 1}, {4, 128, 64, 64, 3, 1}, {4, 64, 64, 64, 2, 1}, {2, 32, 64, 16, 2, 1}}
	warpPasses    = []Blocking{{4, 128, 64, 64, 2, 1}, {4, 64, 64, 64, 2, 1}, {4, 64, 64, 32, 2, 1}, {2, 32, 64, 16, 2, 1}}
	plainProducts = []Blocking{{4, 64, 64, 32, 1, 1}, {2, 32, 32, 16, 1, 1}, {1, 16, 16, 16, 1, 1}}
	plainPasses   = []Blocking{{4, 64, 64, 64, 1, 2}, {4, 64, 64, 32, 1, 2}, {8, 128, 64, 32, 1, 1}, {4, 64, 64, 32, 1, 1}, {2, 32, 32, 16, 1, 1}, {1, 16, 16, 16, 1, 1}}
	noProducts    = []Blocking{{4, 16, 128, 128, 1, 1}, {4, 4, 32, 32, 1, 1}}
	oneDimension  = []Blocking{{1, 128, 128, 128, 1, 1}}
)

// tiledVariant is the part of a Variant that only a tiled program has.
type tiledVariant struct {
	Blocking
	engine  engine
	sparing bool
	aligned uint32
	extents [ir.MaxDims]extent
}

// classifyTiled notes the one axis of each tensor whose elements are neighbours, whether all its rows
// are whole aligned vectors, and the size of each dimension that has lanes: to a sizeUnit if it is one tile, else roughly.
func (c *Class) classifyTiled(l *device.Launch) {
	c.mapping = byTile
	for i := range l.Args {
		arg := &l.Args[i]
		addresses := int(arg.First())
		for axis, n := range slices.Backward(arg.Shape()) {
			c.wide = c.wide || arg.Strides[axis] > narrowLimit // in bytes it must fit an index, though its axis has size 1
			if arg.Strides[axis] == 1 && n > 1 && c.tensors[i].unit == 0 {
				c.tensors[i].unit = 1 << axis
				addresses |= n * arg.DType.Size()
			} else {
				addresses |= arg.Strides[axis] * arg.DType.Size()
			}
		}
		if addresses%vectorBytes == 0 {
			c.aligned |= 1 << i
		}
	}
	var whole [ir.MaxDims]bool
	for _, r := range infoOf(l.Program).ranges {
		in := l.Program.At(r)
		units := layout.CeilDiv(l.Sizes[in.Ref], sizeUnit)
		if whole[in.Ref] = whole[in.Ref] || in.Op == ir.OpWhole; whole[in.Ref] {
			c.dims[in.Ref] = extent{ragged: l.Sizes[in.Ref] != max(units, 1)*sizeUnit, vectors: int16(min(max(units, 1), longRow))}
			continue
		}
		if len(infoOf(l.Program).dots) > 0 && !slices.Contains(l.Program.Grid, in.Ref) {
			units = largestTile // so that a cache of keys that grows compiles nothing
		}
		c.dims[in.Ref] = extent{ragged: true, vectors: int16(min(max(ceilPower(units), 2), largestTile/sizeUnit))}
	}
}

// Blocked returns the variant of a tiled program that has a blocking, whether or not it fits the card.
func (c *Class) Blocked(p *ir.Program, card Card, b Blocking) Variant {
	t := tiledVariant{b, engineFor(p, card), c.sparing, c.aligned, c.dims}
	rows, fewest := 0, [...]int{plainEngine: 1, warpEngine: copyWarps, groupEngine: groupWarps}[t.engine]
	for _, dot := range infoOf(p).dots {
		rows = max(rows, int(c.dims[p.At(p.At(dot).Shape[0]).Ref].vectors)*sizeUnit)
	}
	for rows > 0 && t.Warps > fewest && t.Warps*stripRows > rows {
		t.Warps /= 2
	}
	return Variant{mapping: byTile, wide: c.wide, threads: t.Warps * warp, group: 1, tensors: c.tensors, tiled: t}
}

func engineFor(p *ir.Program, card Card) engine {
	switch halves := slices.ContainsFunc(infoOf(p).dots, func(dot ir.Value) bool { return ofHalves(p, p.At(dot)) }); {
	case !halves || !card.HasTensorCores():
		return plainEngine
	case card.Capability == 90:
		return groupEngine
	}
	return warpEngine
}

// ofHalves reports whether both factors of a Dot are of one half type.
func ofHalves(p *ir.Program, dot *ir.Instr) bool {
	d := p.Precision(dot.Args[0])
	return d.Size() == 2 && d == p.Precision(dot.Args[1])
}

func blockingsFor(p *ir.Program, card Card) []Blocking {
	s := infoOf(p)
	passes := slices.ContainsFunc(s.dots, func(dot ir.Value) bool { return p.At(p.At(dot).Shape[1]).Op != ir.OpGridTiles })
	switch engine := engineFor(p, card); {
	case !slices.ContainsFunc(p.Instrs, func(in ir.Instr) bool { return len(in.Shape) == ir.MaxRank }):
		return oneDimension
	case len(s.dots) == 0:
		return noProducts
	case engine == plainEngine && passes:
		return plainPasses
	case engine == plainEngine:
		return plainProducts
	case engine == warpEngine && passes:
		return warpPasses
	case engine == warpEngine:
		return warpProducts
	case passes:
		return groupPasses
	}
	return groupProducts
}

// VariantsOn is Variants for any program. It returns an *ir.Error if no variant fits the card.
func (c *Class) VariantsOn(p *ir.Program, card Card) ([]Variant, error) {
	if !p.Tiled {
		return c.Variants(p), nil
	}
	var fitting, spilling []Variant
	var reason string
	for _, b := range blockingsFor(p, card) {
		if len(fitting) == maxTrials {
			break
		}
		v := c.Blocked(p, card, b)
		t := newTiledPlan(p, v)
		if held := t.mostHeld(); held > maxHeld {
			reason = fmt.Sprintf("each thread would hold %d lanes of one value, and has room for %d", held, maxHeld)
		} else if shared := t.emit().shared.peak; shared > card.SharedMemory {
			reason = fmt.Sprintf("it would take %d KiB of shared memory, and the card has %d", layout.CeilDiv(shared, 1<<10), card.SharedMemory>>10)
		} else if t.sumWords(p.Body)*max(b.Blocks*v.threads, roomyThreads) > sumRegisters*roomyThreads || b.Blocks*shared > card.SharedMemory {
			spilling = []Variant{v}
		} else if !slices.Contains(fitting, v) {
			fitting = append(fitting, v)
		}
	}
	if fitting == nil {
		fitting = spilling
	}
	if fitting == nil && engineFor(p, card) == groupEngine {
		return c.VariantsOn(p, Card{80, card.SharedMemory}) // its tiles can be smaller
	}
	if fitting == nil && !c.sparing {
		sparing := *c
		sparing.sparing = true
		return sparing.VariantsOn(p, card)
	}
	if fitting == nil {
		return nil, c.tooLarge(p, reason)
	}
	return fitting, nil
}

func (c *Class) tooLarge(p *ir.Program, reason string) error {
	ranges := infoOf(p).ranges
	lanes := func(r ir.Value) int {
		if p.At(r).Op != ir.OpWhole {
			return 0
		}
		return int(c.dims[p.At(r).Ref].vectors)
	}
	in := p.At(slices.MaxFunc(ranges, func(a, b ir.Value) int { return lanes(a) - lanes(b) }))
	return &ir.Error{Kernel: p.Name, Site: in.Site, Reason: fmt.Sprintf(
		"a tile along %q cannot fit the card: %s: pass over a long dimension with Tiles or GridTiles, not Whole", p.Dims[in.Ref], reason)}
}
