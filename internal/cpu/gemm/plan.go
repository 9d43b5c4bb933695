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
	// fewRows is the most rows of A for which B is not worth packing.
	fewRows = 2 * tile.Sliver
	// An operand that spans at most smallBytes is near enough in any order.
	smallBytes = 16 << 10
	// A is packed at most stageRows rows and stageBytes at a time.
	stageRows  = 342 * tile.Sliver
	stageBytes = 6 << 20
)

// job is a product with the plan for computing it.
type job struct {
	product

	// These follow from the shapes and strides alone.
	dots         bool // the columns of B are contiguous, and are used where they lie
	packA, packB bool
	depth        int // of the blocks that k is cut into
	// A stage is the part of A that is packed at once, or all of an A that is not packed.
	stageRows, stageDepth int

	workers               int
	taskRows, taskColumns int
	workspace             device.Ptr // a stage of A, and then a block of B for each worker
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
	if j.m <= fewRows && j.k >= tile.MinDot && j.b.T().RowMajor() {
		j.dots, j.packA = true, half || !j.a.RowMajor()
		return
	}

	smallB := j.k*j.b.Row <= smallBytes
	j.packB = half || !j.b.RowMajor() || j.m > fewRows && !smallB
	j.packA = half || !j.a.RowMajor() && j.n > j.Panel && j.k*j.a.Column > smallBytes
	if j.m <= fewRows && j.b.RowMajor() && j.b.Row > 16*cacheLine {
		j.depth = min(j.k, streamDepth)
	} else {
		j.depth = evenly(j.k, depthBytes/j.Size, cacheLine/j.Size)
	}
	if j.packA {
		j.stageRows = evenly(j.m, stageRows, tile.Sliver)
		j.stageDepth = min(j.k, max(stageBytes/(j.stageRows*j.depth*j.Size), 1)*j.depth)
	}
}

// divide cuts a stage into tasks. More tasks balance better, but each must fetch its own operands.
func (j *job) divide() {
	widest := j.n
	if j.packB {
		fits := max(isa.Cache().L2, 512<<10) / 2 / (j.depth * j.Size)
		widest = max(fits/j.Panel, 1) * j.Panel
	}
	j.taskRows, j.taskColumns = j.stageRows, evenly(j.n, widest, j.Panel)
	if j.workers == 1 {
		return
	}
	if j.dots {
		const unit = 16 // columns of C that fill a cache line
		j.taskColumns = tile.RoundUp(tile.Pieces(j.n, 4*j.workers), unit)
		return
	}

	best := math.MaxInt
	for width := tile.RoundUp(j.taskColumns, j.Panel); width > 0; width = width * 7 / 8 / j.Panel * j.Panel {
		columns := evenly(j.n, width, j.Panel)
		across := tile.Pieces(j.n, columns)
		for rounds := 1; rounds <= 16; rounds += 1 + rounds/4 {
			rows := tile.RoundUp(tile.Pieces(j.stageRows, max(rounds*j.workers/across, 1)), tile.Sliver)
			if cost := j.cost(min(rows, j.stageRows), columns); cost < best {
				best, j.taskRows, j.taskColumns = cost, rows, columns
			}
		}
	}
}

// cost estimates the time of a stage, for each step of k, with tasks of that size.
func (j *job) cost(rows, columns int) int {
	const (
		fetchA, fetchB = 8, 16 // multiply-adds that take as long as fetching an element
		spread         = 4     // cores finish this fraction of a task apart
	)
	tasks := tile.Pieces(j.stageRows, rows) * tile.Pieces(j.n, columns)
	each := rows*columns + fetchA*rows + fetchB*(columns+j.Panel/2)
	return tile.Pieces(tasks, j.workers)*each + each/spread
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
	return tile.Pieces(j.stageDepth, j.depth) * j.blockBytesA()
}

func (j *job) blockBytesB() int {
	if !j.packB {
		return 0
	}
	return j.depth * tile.RoundUp(j.taskColumns, j.Panel) * j.Size
}

func (j *job) workspaceBytes() int { return j.stageBytes() + j.workers*j.blockBytesB() }
