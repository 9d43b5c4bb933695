package gemm

import (
	"math"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
)

const (
	cacheLine = 64
	// depthBytes bounds the run of a row of A that is summed in registers. It does not follow
	// the cache's size, since the results would then differ between the cores of one processor.
	depthBytes = 2560
	// streamDepth is how many rows of B are read side by side when B is used just once.
	streamDepth = 16
	// These are the most rows of A for which B is not worth copying, and not worth transposing.
	fewRows, dotRows = 2 * tile.Sliver, 18
	// An operand that spans at most smallBytes is near enough in any order.
	smallBytes = 16 << 10
	// narrow is the most columns of B for which A is not worth packing.
	narrow = 128
	// A is packed at most stageRows rows at a time, and as deep as fits stageShare bytes for each
	// of up to stageShares workers, so that it is still in a cache when it is read.
	stageRows               = 342 * tile.Sliver
	stageShare, stageShares = 1 << 20, 6
	// A worker's share of a stage is cut into about tasksEach tasks, or more if those would have over mostTaskRows rows.
	tasksEach, mostTaskRows = 16, 16 * tile.Sliver
	// splitBytes bounds the copies of C.
	splitBytes = 8 << 20
)

// job is a product with the plan for computing it.
type job struct {
	product

	// These follow from the shapes and strides alone.
	dots         bool // the columns of B are contiguous, and are used where they lie
	packA, packB bool
	depth        int // of the blocks that k is cut into

	// These do not change the order of any sum.
	workers int
	// A stage is the part of A that is packed at once, or that has copies of C at once.
	stageRows, stageDepth int
	taskRows, taskColumns int
	packRows              int // of A, for one task
	// If split, each block of k has tasks of its own. All but the first write to copies of C,
	// which are then added in the order that one task would have followed.
	split     bool
	workspace device.Ptr // a stage of A, a block of B for each worker, and the copies of C
}

// evenly returns the length, a multiple of unit, of the fewest equal pieces of at most limit that cover n.
func evenly(n, limit, unit int) int {
	if n <= limit {
		return n
	}
	return tile.RoundUp(tile.Pieces(n, tile.Pieces(n, limit)), unit)
}

// choose picks the method.
func (j *job) choose() {
	half := j.a.DType != j.DType
	j.stageRows, j.stageDepth, j.depth = j.m, j.k, j.k
	if j.m <= dotRows && j.k >= tile.MinDot && j.b.T().RowMajor() {
		j.dots, j.packA = true, half || !j.a.RowMajor()
		return
	}

	smallB := j.k*j.b.Row <= smallBytes
	j.packB = half || !j.b.RowMajor() || j.m > fewRows && !smallB
	j.packA = half || !j.a.RowMajor() && j.n > narrow && j.k*j.a.Column > smallBytes
	if j.m <= fewRows && j.b.RowMajor() && j.b.Row > 16*cacheLine {
		j.depth = min(j.k, streamDepth)
	} else {
		j.depth = evenly(j.k, depthBytes/j.Size, cacheLine/j.Size)
	}
	if j.packA {
		j.stageRows = evenly(j.m, stageRows, tile.Sliver)
	}
}

// divide cuts a stage into tasks.
func (j *job) divide() {
	if j.packA {
		room := min(j.workers, stageShares) * stageShare
		j.stageDepth = min(j.k, max(room/(j.stageRows*j.depth*j.Size), 1)*j.depth)
	}
	widest := j.n
	if j.packB {
		// Half the cache is for A and C, and a large one may be shared by two threads.
		room := min(max(isa.Cache().L2/2, 256<<10), 640<<10)
		widest = max(room/(j.depth*j.Size*j.Panel), 1) * j.Panel
	}
	j.taskRows, j.taskColumns, j.packRows = j.stageRows, evenly(j.n, widest, j.Panel), 32*tile.Sliver
	if j.workers == 1 {
		return
	}
	if j.dots {
		const unit = 16 // columns of C that fill a cache line
		j.taskColumns = tile.RoundUp(tile.Pieces(j.n, 4*j.workers), unit)
		return
	}
	if tile.Pieces(j.stageRows, j.packRows)*j.blocks() < 2*j.workers {
		j.packRows /= 4
	}

	best := j.bestCut(1)
	if parts := min(j.blocks(), splitBytes/j.copyBytes()); parts > 1 && j.m > fewRows {
		if other := j.bestCut(parts); other.cost < best.cost {
			best, j.split, j.stageDepth = other, true, min(j.stageDepth, parts*j.depth)
		}
	}
	j.taskColumns = best.columns
	if j.m <= fewRows {
		return
	}
	// A worker keeps its block of B from task to task, so tasks of few rows cost nothing, and the cores finish together.
	if !j.split && j.packB {
		j.stageDepth = j.depth
	}
	blocks := tile.Pieces(j.n, j.taskColumns)
	if j.split {
		blocks *= j.blocks()
	}
	rows := min(j.stageRows*blocks/(tasksEach*j.workers), mostTaskRows)
	j.taskRows = tile.RoundUp(max(rows, tile.Pieces(grain/4, j.taskColumns*j.depth)), tile.Sliver)
}

// blocks returns how many blocks of k a stage has.
func (j *job) blocks() int { return tile.Pieces(j.stageDepth, j.depth) }

// cut is a width for the blocks of B, and an estimate of what a step of k then costs the workers besides its products.
type cut struct{ columns, cost int }

// bestCut searches for the width of B's blocks, when that many blocks of k are summed side by side.
// A is fetched once for each block across, and a block of B once for each worker whose share has a part of it.
func (j *job) bestCut(parts int) cut {
	const fetchA, fetchB = 8, 16 // multiply-adds that take as long as fetching an element
	best := cut{cost: math.MaxInt}
	adding := touchCost * (parts - 1) * j.stageRows * j.n / (parts * j.depth)
	for panels := tile.Pieces(j.taskColumns, j.Panel); panels > 0; panels = panels * 7 / 8 {
		columns := evenly(j.n, panels*j.Panel, j.Panel)
		across := tile.Pieces(j.n, columns)
		blocks := across * parts
		fetched := blocks + j.workers - gcd(blocks, j.workers)
		if j.m <= fewRows { // a block is one task
			fetched = tile.RoundUp(blocks, j.workers) + j.workers/4
		}
		if cost := fetchA*j.stageRows*across + fetchB*fetched*(columns+j.Panel/2)/parts + adding; cost < best.cost {
			best = cut{columns, cost}
		}
	}
	return best
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// sliverBytes is the room for a packed sliver of A. Packing writes a little past its end.
func (j *job) sliverBytes() int {
	return ((tile.Sliver*j.depth+2)*j.Size + cacheLine - 1) &^ (cacheLine - 1)
}

// blockBytesA is the room for one depth of a stage.
func (j *job) blockBytesA() int { return tile.Pieces(j.stageRows, tile.Sliver) * j.sliverBytes() }

func (j *job) stageBytes() int {
	if !j.packA {
		return 0
	}
	return j.blocks() * j.blockBytesA()
}

// blockBytesB is the room for a worker's block of B, after a cache line that says which block it is.
func (j *job) blockBytesB() int {
	if !j.packB {
		return 0
	}
	return cacheLine + j.depth*tile.RoundUp(j.taskColumns, j.Panel)*j.Size
}

// copyBytes is the room for a copy of a stage's part of C.
func (j *job) copyBytes() int { return j.stageRows * j.n * j.Size }

// copiesOffset is where the copies of C start in the workspace.
func (j *job) copiesOffset() int { return j.stageBytes() + j.workers*j.blockBytesB() }

func (j *job) workspaceBytes() int {
	if j.split {
		return j.copiesOffset() + (j.blocks()-1)*j.copyBytes()
	}
	return j.copiesOffset()
}
