package conv

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// progression is the numbers first + i·step.
type progression struct{ first, step int }

func (p progression) at(i int) int { return p.first + i*p.step }

// within returns the range of the i below count whose numbers are in [0, size). The step is positive.
func (p progression) within(count, size int) (from, to int) {
	from = min(layout.CeilDiv(max(-p.first, 0), p.step), count)
	return from, max(min(layout.CeilDiv(max(size-p.first, 0), p.step), count), from)
}

// axis is one spatial dimension of a sweep. Step i writes position written.at(i). Its
// tap j reads position i·stride + offset.at(j), and weighs that by element index.at(j) of the kernel.
type axis struct {
	steps, taps            int
	stride                 int
	written, offset, index progression
}

// read returns the positions that the taps of step i read.
func (a *axis) read(i int) progression {
	return progression{a.offset.first + i*a.stride, a.offset.step}
}

// sweep computes evenly spaced positions of dst, each by the same taps over src.
//
// The forward pass is one sweep. The input's gradient has one for each remainder of a position by the stride, since
// only some taps reach such positions. So no time goes to the zeros between a strided result's elements.
type sweep struct {
	src, dst      *images
	rows, columns axis
}

func (s *sweep) taps() int { return s.rows.taps * s.columns.taps }

// positions counts the steps over all the images.
func (s *sweep) positions() int { return s.dst.count * s.rows.steps * s.columns.steps }

// segment is a run of steps along one row of an image.
type segment struct{ image, row, column, length int }

// segments yields those that make up a range of positions, each with its distance from the start of that.
func (s *sweep) segments(from, to int) func(yield func(int, segment) bool) {
	return func(yield func(int, segment) bool) {
		for at := from; at < to; {
			line, column := at/s.columns.steps, at%s.columns.steps
			g := segment{line / s.rows.steps, line % s.rows.steps, column, min(s.columns.steps-column, to-at)}
			if !yield(at-from, g) {
				return
			}
			at += g.length
		}
	}
}

// written returns where a segment's first result goes, and the bytes from each to the next.
func (s *sweep) written(g segment) (first device.Ptr, step int) {
	return s.dst.at(g.image, s.rows.written.at(g.row), s.columns.written.at(g.column)), s.columns.written.step * s.dst.pixel()
}

// clear zeroes a segment's results.
func (s *sweep) clear(g segment) {
	first, step := s.written(g)
	for i := range g.length {
		zero(first+device.Ptr(i*step), s.dst.pixel())
	}
}

// sweeps returns those that compute Y or X. No two have a tap in common.
func (p *problem) sweeps(pass device.ConvolutionPass) []sweep {
	if pass == device.Forward {
		return []sweep{{&p.x, &p.y, p.forwardAxis(0, p.y.height), p.forwardAxis(1, p.y.width)}}
	}
	var all []sweep
	for row := range min(p.Stride[0], p.x.height) {
		for column := range min(p.Stride[1], p.x.width) {
			all = append(all, sweep{&p.y, &p.x, p.backwardAxis(0, p.x.height, row), p.backwardAxis(1, p.x.width, column)})
		}
	}
	return all
}

func (p *problem) forwardAxis(d, size int) axis {
	return axis{
		steps: size, taps: p.kernel[d], stride: p.Stride[d],
		written: progression{0, 1}, offset: progression{-p.Padding[d], p.Dilation[d]}, index: progression{0, 1},
	}
}

// backwardAxis returns the axis over the positions of X that leave the given remainder. Its taps run from the kernel's end.
func (p *problem) backwardAxis(d, size, remainder int) axis {
	stride, dilation := p.Stride[d], p.Dilation[d]
	common := layout.GCD(stride, dilation)
	a := axis{steps: layout.CeilDiv(size-remainder, stride), stride: 1, written: progression{remainder, stride}}
	a.offset.step, a.index.step = dilation/common, -stride/common
	for r := p.kernel[d] - 1; r >= 0; r-- {
		if distance := remainder + p.Padding[d] - r*dilation; distance%stride == 0 {
			a.offset.first, a.index.first, a.taps = distance/stride, r, r/-a.index.step+1
			break
		}
	}
	return a
}
