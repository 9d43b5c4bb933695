package gemm

import (
	"math"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	cacheLine = 64
	// depthBytes bounds the run of a row of A that is summed in registers. It does not follow
	// the cache's size, since the results would then differ between the cores of one processor.
	depthBytes = 2560
	// Slivers are packed again for each block of B. If B has more than sliverPanels panels, its blocks are made wider
	// at the cost of their depth, which is then at most sliverDepth times the width of a panel.
	sliverPanels, sliverDepth = 8, 10
	// streamDepth is how many rows of B are read side by side when B is used just once.
	streamDepth = 16
	// These are the most rows of A for which B is not worth copying, and not worth transposing.
	fewRows, dotRows = 2 * tile.Sliver, 18
	// An operand is not packed if it stays in a near cache as it is: B in the first, or A in the second.
	smallBytes, nearBytes = 16 << 10, 128 << 10
	// With no more rows or steps than thin, A takes few enough cache lines to be read in any order.
	thin = 16
	// mostRows bounds a task of any weight, and so the time spent in assembly, where the runtime cannot stop a goroutine.
	mostRows = 8 * tile.Sliver
	// splitBytes bounds the copies of C.
	splitBytes = 8 << 20
)

// reading is how a task reads its part of A.
type reading uint8

const (
	inPlace   reading = iota
	asCopy            // of the sums' type
	asSlivers         // packed from contiguous columns, during the task before
)

// job is a product with the plan for computing it.
type job struct {
	product

	// These follow from the shapes and strides alone.
	dots  bool // the columns of B are contiguous, and are used where they lie
	readA reading
	packB bool
	depth int // of the blocks that k is cut into

	// These do not change the order of any sum.
	workers int
	// A stage is the part of k whose tasks run at once. The current one starts at stage.
	stage, stageDepth     int
	taskRows, taskColumns int
	// If split, each block of k has tasks of its own. All but the first of a stage write to
	// copies of C, which are then added in the order that one task would have followed.
	split     bool
	workspace device.Ptr // a pack buffer for each worker, and the copies of C
}

// evenly returns the length, a multiple of unit, of the fewest equal pieces of at most limit that cover n.
func evenly(n, limit, unit int) int {
	if n <= limit {
		return n
	}
	return layout.RoundUp(layout.CeilDiv(n, layout.CeilDiv(n, limit)), unit)
}

// choose picks the method.
func (j *job) choose() {
	half := j.a.DType != j.DType
	j.dots = j.m <= dotRows && j.k >= tile.MinDot && j.b.T().RowMajor()
	switch {
	case half || j.dots && !j.a.RowMajor():
		j.readA = asCopy
	case !j.a.RowMajor() && min(j.m, j.k) > thin && j.n >= j.Panel && j.k*j.a.Column > nearBytes:
		j.readA = asSlivers
	}
	if j.dots {
		j.depth = j.k
		return
	}

	j.packB = half || !j.b.RowMajor() || j.m > fewRows && j.k*j.b.Row > smallBytes
	if j.m <= fewRows && j.b.RowMajor() && j.b.Row > 16*cacheLine {
		j.depth = min(j.k, streamDepth)
		return
	}
	most := depthBytes / j.Size
	if j.readA == asSlivers && j.n > sliverPanels*j.Panel {
		most = min(most, sliverDepth*j.Panel)
	}
	j.depth = evenly(j.k, most, cacheLine/j.Size)
}

// divide cuts the product into stages and tasks.
func (j *job) divide() {
	widest := j.n
	if j.packB {
		// Half the cache is for A and C, and a large one may be shared by two threads.
		room := min(max(isa.Cache().L2/2, 256<<10), 640<<10)
		widest = max(room/(j.depth*j.Size*j.Panel), 1) * j.Panel
	}
	j.stageDepth, j.taskRows, j.taskColumns = j.k, j.m, evenly(j.n, widest, j.Panel)
	switch {
	case j.dots:
		const unit = 16 // columns of C that fill a cache line
		if j.workers > 1 {
			j.taskColumns = layout.RoundUp(layout.CeilDiv(j.n, 4*j.workers), unit)
		}
	case j.m > fewRows:
		j.divideRows()
	case j.workers > 1:
		j.taskColumns = j.bestCut(1).columns
	}
}

// divideRows makes tasks of one block of k and a few rows. Those cost no more than large ones,
// since a worker keeps its block of B from each to the next, and they let the cores finish together.
func (j *job) divideRows() {
	j.stageDepth = j.depth
	rows := mostRows
	if j.workers > 1 {
		best, parts := j.bestCut(1), min(layout.CeilDiv(j.k, j.depth), splitBytes/j.copyBytes())
		if parts > 1 {
			if other := j.bestCut(parts); other.cost < best.cost {
				best, j.split, j.stageDepth = other, true, parts*j.depth
			}
		}
		j.taskColumns = best.columns

		tasksEach := 16
		if j.readA == asSlivers { // a task must be long enough to hide the packing for the next
			tasksEach = 4
		}
		blocks := layout.CeilDiv(j.n, j.taskColumns) * j.stageDepth / j.depth
		rows = min(rows, j.m*blocks/(tasksEach*j.workers))
	}
	fewest := layout.CeilDiv(grain, max(j.taskColumns, j.Panel)*j.depth)
	j.taskRows = evenly(j.m, layout.RoundUp(max(rows, fewest), tile.Sliver), tile.Sliver)
}

// cut is a width for the blocks of B, and an estimate of what a step of k then costs the workers besides its products.
type cut struct{ columns, cost int }

// bestCut searches for the width of B's blocks, when that many blocks of k are summed side by side.
// A is fetched once for each block across, and a block of B once for each worker whose share has a part of it.
func (j *job) bestCut(parts int) cut {
	const fetchA, fetchB = 8, 16 // multiply-adds that take as long as fetching an element
	best := cut{cost: math.MaxInt}
	adding := touchCost * (parts - 1) * j.m * j.n / (parts * j.depth)
	for panels := layout.CeilDiv(j.taskColumns, j.Panel); panels > 0; panels = panels * 7 / 8 {
		columns := evenly(j.n, panels*j.Panel, j.Panel)
		across := layout.CeilDiv(j.n, columns)
		blocks := across * parts
		fetched := blocks + j.workers - layout.GCD(blocks, j.workers)
		if j.m <= fewRows { // a block is one task, and some workers wait for the last
			fetched = layout.RoundUp(blocks, j.workers) + j.workers/4
		} else if !j.packB {
			fetched = 0
		}
		if cost := fetchA*j.m*across + fetchB*fetched*(columns+j.Panel/2)/parts + adding; cost < best.cost {
			best = cut{columns, cost}
		}
	}
	return best
}
