package exec

import (
	"slices"

	"github.com/slate/slate/internal/device"
)

const (
	// narrowTile is the width of a tile that runs across memory, as in a transposed copy.
	// Its block then has enough rows to use the whole of each cache line.
	narrowTile = 64
	// spanTiles is how many tiles of a Tiles loop that is split go to one unit.
	spanTiles = 8
	// blocksOfAMove is how many times higher a block is if it goes from tensor to tensor, and so need not fit a register.
	blocksOfAMove = 8
)

// shape says how a launch is cut into units: a block of rows each, with a span of their lanes.
type shape struct {
	width     int  // the most lanes in a block
	height    int  // the most rows
	rowCursor int  // the dimension of the grid along which rows lie, or noRows
	blocks    int  // of rows, in the whole grid
	spans     int  // into which the Tiles loop is split
	span      int  // lanes in each
	across    bool // some tensor is transposed
}

// noRows is the rowCursor of a program without a grid. No axis has it.
const noRows = -2

func divideUp(a, b int) int {
	if a <= b { // which spares small launches a division
		return min(a, 1)
	}
	return (a + b - 1) / b
}

// measure chooses the shape of the launch's blocks, and returns the length of its longest Tiles loop.
func (m *machine) measure() (longest int) {
	sizes, grid := m.launch.Sizes, m.program.Grid
	longest = 1
	for _, dim := range m.tileDims {
		longest = max(longest, sizes[dim])
	}
	m.shape = shape{width: min(longest, m.widest), height: 1, rowCursor: noRows, blocks: 1, spans: 1}
	if len(grid) == 0 {
		return longest
	}
	// Rows lie along the last dimension of the grid, unless a block would then be nearly empty.
	along := len(grid) - 1
	for i, dim := range slices.Backward(grid) {
		if rows := sizes[grid[along]]; rows*m.width < minBlock && rows < sizes[dim] {
			along = i
		}
	}
	if m.width > narrowTile && !m.pinned {
		if across := m.transposed(); across >= 0 {
			along, m.width, m.across = across, narrowTile, true
		}
	}
	m.rowCursor, m.height = gridCursor+along, max(1, min(maxRows, m.block/m.width))
	if s := m.move; s != nil && !m.across && m.locate(s.feeds).Lane == s.size {
		m.height = min(maxRows, m.height*blocksOfAMove)
	}
	for i, dim := range grid {
		if i == along {
			m.blocks *= divideUp(sizes[dim], m.height)
		} else {
			m.blocks *= sizes[dim]
		}
	}
	return longest
}

// transposed looks for a tensor whose lanes are in different cache lines while its neighbours along
// a dimension of the grid are adjacent. It returns that dimension's place in the grid, or -1.
func (m *machine) transposed() int {
	for _, s := range m.accesses {
		view, far, along := &m.launch.Args[s.ref], false, -1
		for i, a := range s.access.axes {
			switch {
			case a.cursor == laneCursor:
				far = view.Strides[i]*s.size >= cacheLine
			case a.cursor >= gridCursor && a.cursor < gridCursor+len(m.program.Grid) && view.Strides[i] == 1 && view.Sizes[i] > 1:
				along = a.cursor - gridCursor
			}
		}
		if far && along >= 0 {
			return along
		}
	}
	return -1
}

// runBlock runs a block of rows, counted in row-major order, on one span of the lanes.
func (m *machine) runBlock(block, span int) {
	m.rows, m.from, m.to = 1, span*m.span, (span+1)*m.span
	for i, dim := range slices.Backward(m.program.Grid) {
		size, cursor := m.launch.Sizes[dim], gridCursor+i
		count, at := size, block
		if cursor == m.rowCursor {
			count = divideUp(size, m.height)
		}
		if i > 0 {
			block, at = block/count, block%count
		}
		if cursor == m.rowCursor {
			at *= m.height
			m.rows = min(m.height, size-at)
		}
		m.position[cursor] = at
	}
	m.run(m.body)
}

// work estimates the cost of running the steps of a loop once, in operations on one element.
func work(l *device.Launch, body []*step) float64 {
	total := float64(len(body))
	for _, s := range body {
		if s.kind >= kindLoop {
			total += float64(l.Sizes[s.ref]) * work(l, s.body)
		}
	}
	return total
}
