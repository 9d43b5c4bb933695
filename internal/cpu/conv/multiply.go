package conv

import (
	"math"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// depthBytes bounds the run of an unfolded row that is summed in registers.
	depthBytes = 2560
	// gatheredRows is how many rows are gathered and then multiplied at once.
	gatheredRows = 4 * tile.Sliver
	// mostRows bounds a task, so that its results stay in the cache from one block of the weight to the next.
	mostRows = 128 * tile.Sliver
)

// blockBytes is the room in a core's cache for the operand that it reads again and again.
func blockBytes() int { return min(max(isa.Cache().L2*5/8, 256<<10), 1<<20) }

// multiply computes Y or X, as the product of the unfolded other with the weight.
func (p *problem) multiply(sweeps []sweep, pass device.ConvolutionPass) error {
	w := p.panelsFor(sweeps[0].src, sweeps[0].dst, p.taps())
	return borrow(p.scratch, p.groups*w.group, func(first device.Ptr) error {
		w.first = first
		err := p.packWeight(w, sweeps, pass)
		for i := 0; i < len(sweeps) && err == nil; i++ {
			err = p.multiplySweep(&sweeps[i], w)
			w.first += device.Ptr(sweeps[i].taps() * w.inputs * w.row)
		}
		return err
	})
}

// multiplySweep has a task for each group, block of output channels and range of positions.
func (p *problem) multiplySweep(s *sweep, w panels) error {
	positions, k := s.positions(), s.taps()*w.inputs
	if k == 0 {
		return p.each(layout.CeilDiv(positions, mostRows), 0, func(task int, _ device.Ptr) {
			for _, g := range s.segments(task*mostRows, min((task+1)*mostRows, positions)) {
				s.clear(g)
			}
		})
	}
	depth := evenly(k, depthBytes/p.Size, cacheLine/p.Size)
	rows, columns := p.cut(p.groups, positions, w.outputs, mostRows, blockBytes()/(depth*p.Size))
	ranges, blocks := layout.CeilDiv(positions, rows), layout.CeilDiv(w.outputs, columns)
	return p.each(p.groups*blocks*ranges, gatheredRows*p.rowBytes(depth), func(task int, room device.Ptr) {
		// Neighbouring tasks have neighbouring positions, as they do in the ops before and after.
		from, group, column := task/(p.groups*blocks)*rows, task/blocks%p.groups, task%blocks*columns
		to, unfolded := min(from+rows, positions), p.matrix(room, p.rowBytes(depth))
		x := tile.Block{N: min(columns, w.outputs-column), BStep: w.row, BPanel: w.panel, Alpha: 1}
		runs := make([]run, 0, 16)
		for step := 0; step < k; step += depth {
			x.K, x.B = min(depth, k-step), w.at(group, step, column)
			runs = p.runs(runs[:0], s, group, step, step+x.K)
			for at := from; at < to; at += gatheredRows {
				end := min(at+gatheredRows, to)
				p.gather(unfolded, s, runs, at, end)
				p.multiplyRows(x, s, unfolded, at, end, (group*w.outputs+column)*p.Size)
			}
			x.Beta = 1
		}
	})
}

// multiplyRows completes x for a range of positions, whose rows have been gathered. It writes from that byte of each pixel.
func (p *problem) multiplyRows(x tile.Block, s *sweep, unfolded tile.Matrix, from, to, offset int) {
	dense := s.rows.written.step == 1 && s.columns.written.step == 1
	for i, g := range s.segments(from, to) {
		x.SetA(unfolded.From(i, 0))
		x.C, x.CRow = s.written(g)
		if x.C, x.M = x.C+device.Ptr(offset), g.length; dense {
			x.M = to - from
			p.Multiply(x)
			return
		}
		p.Multiply(x)
	}
}

// cut returns the rows and columns of the tasks, within limits, by which the workers finish count results of m×n soonest.
func (p *problem) cut(count, m, n, mostRows, mostColumns int) (rows, columns int) {
	// Fetching an element of the block that stays, or of the rows that pass it, takes as long as so many multiply-adds.
	const fetchBlock, fetchRow = 16, 8
	best := math.MaxInt
	for panels := max(min(mostColumns/p.Panel, layout.CeilDiv(n, p.Panel)), 1); panels > 0; panels = panels * 7 / 8 {
		width := evenly(n, panels*p.Panel, p.Panel)
		for more := range p.workers {
			height := min(m, layout.RoundUp(layout.CeilDiv(m, layout.CeilDiv(m, mostRows)+more), tile.Sliver))
			tasks := count * layout.CeilDiv(m, height) * layout.CeilDiv(n, width)
			if cost := layout.CeilDiv(tasks, p.workers) * (height + fetchBlock) * (width + fetchRow); cost < best {
				best, rows, columns = cost, height, width
			}
		}
	}
	return rows, columns
}
