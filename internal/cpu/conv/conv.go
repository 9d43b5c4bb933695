// Package conv convolves on the CPU.
//
// A pass is a matrix product whose one operand is the unfolded input, with a row for each position and a
// column for each tap and channel. A worker gathers a few rows of that into its cache just before it uses them.
// Depthwise convolutions, and others with many narrow groups, have loops of their own that run across the groups.
// Large convolutions of 3×3 use Winograd's algorithm, except for the weight's gradient.
//
// The order of each element's sum depends on the shapes alone, so results are the same on any number of threads.
package conv

import (
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	cacheLine = 64
	// grain is the fewest multiply-adds that are worth waking a core for.
	grain = 1 << 18
)

// images is a dense batch with its channels last.
type images struct {
	first                          device.Ptr
	count, height, width, channels int
	size                           int // of an element, in bytes
}

func imagesOf(v *device.View) images {
	return images{v.First(), v.Sizes[0], v.Sizes[2], v.Sizes[3], v.Sizes[1], v.DType.Size()}
}

// pixel returns the bytes from one position to the next.
func (m *images) pixel() int { return m.channels * m.size }

func (m *images) at(image, row, column int) device.Ptr {
	return m.first + device.Ptr(((image*m.height+row)*m.width+column)*m.pixel())
}

// problem is a convolution whose operands have the type of the sums.
type problem struct {
	*tile.Routines
	device.Window
	x, y    images
	weight  device.Ptr
	kernel  [2]int
	groups  int
	workers int
	scratch device.Allocator
}

func (p *problem) taps() int { return p.kernel[0] * p.kernel[1] }

// Run computes a pass, with workspace from scratch.
func Run(c *device.Convolution, scratch device.Allocator) error {
	r := tile.For(c.X.DType)
	if r.DType != c.X.DType {
		return runHalf(r, c, scratch)
	}
	p := &problem{
		Routines: r, Window: c.Window, x: imagesOf(&c.X), y: imagesOf(&c.Y), weight: c.W.First(), kernel: [2]int(c.W.Sizes[2:]),
		groups: c.Groups, workers: parallel.Workers((c.MultiplyAdds() + 8*(c.X.Len()+c.Y.Len()+c.W.Len())) / grain), scratch: scratch,
	}
	switch {
	case p.isDepthwise():
		return p.depthwise(c.Pass)
	case c.Pass == device.WeightGradient:
		return p.weightGradient()
	}
	sweeps := p.sweeps(c.Pass)
	if p.suitsWinograd(&sweeps[0]) {
		return p.winograd(&sweeps[0], c.Pass)
	}
	return p.multiply(sweeps, c.Pass)
}

// borrow lends use that many bytes of workspace.
func borrow(scratch device.Allocator, bytes int, use func(device.Ptr) error) error {
	workspace, err := scratch.Alloc(bytes)
	if err != nil {
		return err
	}
	defer scratch.Free(workspace, bytes)
	return use(workspace)
}

// each runs tasks on the problem's workers, and gives each worker that many bytes of room for its own use.
func (p *problem) each(tasks, bytes int, do func(task int, room device.Ptr)) error {
	workers := min(p.workers, tasks)
	bytes = layout.RoundUp(bytes+1, cacheLine)
	return borrow(p.scratch, workers*bytes, func(rooms device.Ptr) error {
		parallel.For(workers, tasks, func(worker, task int) { do(task, rooms+device.Ptr(worker*bytes)) })
		return nil
	})
}

// runHalf runs a pass on float32 copies of its operands, so that the sums are rounded once.
func runHalf(r *tile.Routines, c *device.Convolution, scratch device.Allocator) error {
	wide := *c
	room := func(v *device.View) int { return layout.RoundUp(v.Len()*r.Size, cacheLine) }
	return borrow(scratch, room(&c.X)+room(&c.W)+room(&c.Y), func(next device.Ptr) error {
		for i, v := range wide.Operands() {
			v.Base, v.DType, v.Offset = next, r.DType, 0
			if next += device.Ptr(room(v)); i != int(c.Pass) {
				convert(r, v, c.Operands()[i])
			}
		}
		if err := Run(&wide, scratch); err != nil {
			return err
		}
		convert(r, c.Operands()[c.Pass], wide.Operands()[c.Pass])
		return nil
	})
}

// convert copies between dense views that differ only in type.
func convert(r *tile.Routines, dst, src *device.View) {
	const piece = 1 << 15
	from := func(v *device.View, i int) tile.Matrix {
		return tile.Matrix{First: v.First(), Column: v.DType.Size(), DType: v.DType}.From(0, i)
	}
	pieces := layout.CeilDiv(src.Len(), piece)
	parallel.For(parallel.Workers(pieces), pieces, func(_, i int) {
		r.Copy(from(dst, i*piece), from(src, i*piece), 1, min(piece, src.Len()-i*piece))
	})
}

// evenly returns the length, a multiple of unit, of the fewest equal pieces of at most about limit that cover n.
func evenly(n, limit, unit int) int {
	return min(n, layout.RoundUp(layout.CeilDiv(n, layout.CeilDiv(n, limit)), unit))
}

// matrix returns the row-major matrix at first, whose rows are that many bytes apart.
func (p *problem) matrix(first device.Ptr, row int) tile.Matrix {
	return tile.Matrix{First: first, Row: row, Column: p.Size, DType: p.DType}
}

// set writes one element.
func (p *problem) set(at device.Ptr, value float64) {
	if p.Size == 4 {
		*(*float32)(at.Host()) = float32(value)
	} else {
		*(*float64)(at.Host()) = value
	}
}

func zero(first device.Ptr, bytes int) { clear(tile.Slice[byte](first, bytes)) }
