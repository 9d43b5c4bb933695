package conv

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// bandBytes is about how much of a result or of its gradient one task of a depthwise pass covers.
	bandBytes = 64 << 10
	// Groups of at most narrow channels are too small for a product. If there are as many groups, the vectors run across them.
	narrow = 8
)

// isDepthwise reports whether the groups are single channels, or many and narrow.
func (p *problem) isDepthwise() bool {
	widest := max(p.x.channels, p.y.channels) / p.groups
	return p.groups > 1 && widest == 1 || p.groups >= narrow && widest <= narrow
}

// plane returns the bytes of one channel of every group.
func (p *problem) plane() int { return p.groups * p.Size }

// depthwise runs a pass with the groups innermost, in the images and in the weight.
// Each pair of an input and an output channel of the groups is then a depthwise convolution.
func (p *problem) depthwise(pass device.ConvolutionPass) error {
	return p.regrouped(&p.x, pass == device.InputGradient, func() error {
		return p.regrouped(&p.y, pass == device.Forward, func() error {
			if pass == device.WeightGradient {
				return p.depthwiseWeightGradient()
			}
			return p.depthwiseSweeps(pass)
		})
	})
}

// regrouped runs use while m is a copy whose channels have the groups innermost, unless they do already.
func (p *problem) regrouped(m *images, written bool, use func() error) error {
	own, pixel, width, pixels := m.first, m.pixel(), m.channels/p.groups, m.count*m.height*m.width
	if width == 1 {
		return use()
	}
	transpose := func(dst, src device.Ptr, rows, columns int) error {
		band := layout.CeilDiv(bandBytes, pixel)
		return p.each(layout.CeilDiv(pixels, band), 0, func(task int, _ device.Ptr) {
			at := device.Ptr(task * band * pixel)
			p.CopyRun(p.Packed(dst+at, columns), p.Packed(src+at, rows).T(), rows, columns, tile.Run{Count: min(band, pixels-task*band), DstNext: pixel, SrcNext: pixel})
		})
	}
	return borrow(p.scratch, pixels*pixel, func(twin device.Ptr) error {
		if m.first = twin; !written {
			if err := transpose(twin, own, width, p.groups); err != nil {
				return err
			}
		}
		if err := use(); err != nil || !written {
			return err
		}
		return transpose(own, twin, p.groups, width)
	})
}

// planes returns how many elements of the weight each group has.
func (p *problem) planes() int { return p.y.channels / p.groups * (p.x.channels / p.groups) * p.taps() }

// pairs yields, for each kernel of a group, the bytes to its channel in a pixel of X, to its planes in W, and to its channel in Y.
func (p *problem) pairs(yield func(offsets [3]device.Ptr) bool) {
	for w, y := 0, 0; y < p.y.pixel(); y += p.plane() {
		for x := 0; x < p.x.pixel(); x, w = x+p.plane(), w+p.taps()*p.plane() {
			if !yield([3]device.Ptr{device.Ptr(x), device.Ptr(w), device.Ptr(y)}) {
				return
			}
		}
	}
}

// depthwiseSweeps computes Y or X.
func (p *problem) depthwiseSweeps(pass device.ConvolutionPass) error {
	sweeps, planes := p.sweeps(pass), p.planes()
	return borrow(p.scratch, planes*p.plane(), func(weight device.Ptr) (err error) {
		p.Copy(p.Packed(weight, p.groups), p.Packed(p.weight, planes).T(), planes, p.groups)
		for i := 0; i < len(sweeps) && err == nil; i++ {
			s, band := &sweeps[i], layout.CeilDiv(bandBytes, sweeps[i].dst.pixel())
			err = p.each(layout.CeilDiv(s.positions(), band), 0, func(task int, _ device.Ptr) {
				for _, g := range s.segments(task*band, min((task+1)*band, s.positions())) {
					p.depthwiseSegment(s, g, weight, pass)
				}
			})
		}
		return err
	})
}

// depthwiseSegment computes together the steps whose taps all fall inside the image, and the others one by one.
func (p *problem) depthwiseSegment(s *sweep, g segment, weight device.Ptr, pass device.ConvolutionPass) {
	pixel, rows := s.src.pixel(), s.rows.read(g.row)
	top, bottom := rows.within(s.rows.taps, s.src.height)
	x := tile.Stencil{
		N: p.groups, Outer: bottom - top, ARow: s.columns.stride * pixel,
		AOuter: rows.step * s.src.width * pixel, AInner: s.columns.offset.step * pixel,
		BOuter: s.rows.index.step * p.kernel[1] * p.plane(), BInner: s.columns.index.step * p.plane(),
	}
	for end := g.column + g.length; g.column < end; g.column += g.length {
		columns := s.columns.read(g.column)
		left, right := columns.within(s.columns.taps, s.src.width)
		if g.length = 1; x.Outer == 0 || left == right {
			s.clear(g)
			continue
		}
		if x.Inner = right - left; x.Inner == s.columns.taps {
			_, g.length = progression{columns.at(right - 1), s.columns.stride}.within(end-g.column, s.src.width)
		}
		src := s.src.at(g.image, rows.at(top), columns.at(left))
		kernel := weight + device.Ptr((s.rows.index.at(top)*p.kernel[1]+s.columns.index.at(left))*p.plane())
		dst, step := s.written(g)
		for offsets := range p.pairs {
			read := offsets[device.Forward-pass] // the first channel that is read starts each sum
			x.M, x.A, x.B, x.C, x.CRow, x.Add = g.length, src+read, kernel+offsets[1], dst+offsets[pass], step, int(read)
			p.Stencil(&x)
		}
	}
}

// depthwiseWeightGradient sums each part of the positions, and then the parts.
func (p *problem) depthwiseWeightGradient() error {
	s, planes := &p.sweeps(device.Forward)[0], p.planes()
	positions, partBytes := s.positions(), planes*p.plane()
	length := layout.CeilDiv(positions, partsFor(positions*p.y.pixel()/bandBytes, partBytes))
	parts := layout.CeilDiv(positions, length)
	return borrow(p.scratch, parts*partBytes, func(sums device.Ptr) error {
		err := p.each(parts, 0, func(part int, _ device.Ptr) {
			sum, band := sums+device.Ptr(part*partBytes), layout.CeilDiv(bandBytes, p.y.pixel())
			zero(sum, partBytes)
			for at, end := part*length, min((part+1)*length, positions); at < end; at += band {
				for _, g := range s.segments(at, min(at+band, end)) {
					p.addTaps(sum, s, g)
				}
			}
		})
		if err != nil {
			return err
		}
		return p.each(1, p.totalBytes(parts, partBytes), func(_ int, room device.Ptr) {
			weight := p.total(room, p.matrix(sums, partBytes), parts, planes*p.groups)
			p.Copy(p.Packed(p.weight, planes), p.Packed(weight, p.groups).T(), p.groups, planes)
		})
	})
}

// addTaps adds a segment's terms to the sum of each tap. The taps of one column of the kernel share their reads of Y.
func (p *problem) addTaps(sum device.Ptr, s *sweep, g segment) {
	rows := s.rows.read(g.row)
	top, bottom := rows.within(s.rows.taps, p.x.height)
	x := tile.Stencil{
		M: bottom - top, N: p.groups, Outer: 1, ARow: rows.step * p.x.width * p.x.pixel(),
		AInner: s.columns.stride * p.x.pixel(), BInner: p.y.pixel(), CRow: p.kernel[1] * p.plane(), Add: 1,
	}
	for tap := range s.columns.taps {
		columns := progression{s.columns.read(g.column).at(tap), s.columns.stride}
		left, right := columns.within(g.length, p.x.width)
		if x.Inner = right - left; x.Inner == 0 || x.M == 0 {
			continue
		}
		a, b := p.x.at(g.image, rows.at(top), columns.at(left)), p.y.at(g.image, g.row, g.column+left)
		for offsets := range p.pairs {
			x.A, x.B, x.C = a+offsets[0], b+offsets[2], sum+offsets[1]+device.Ptr((top*p.kernel[1]+tap)*p.plane())
			p.Stencil(&x)
		}
	}
}
