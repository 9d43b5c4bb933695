package conv

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// bandBytes is about how much of a result or of its gradient one step of a depthwise pass covers.
const bandBytes = 64 << 10

// depthwise computes Y or X, where each channel has one kernel of its own.
func (p *problem) depthwise(sweeps []sweep) error {
	channels, pixel := p.x.channels, p.x.pixel()
	return borrow(p.scratch, p.taps()*pixel, func(byTap device.Ptr) (err error) {
		p.Copy(p.Packed(byTap, channels), p.Packed(p.weight, p.taps()).T(), p.taps(), channels)
		for i := 0; i < len(sweeps) && err == nil; i++ {
			s, band := &sweeps[i], layout.CeilDiv(bandBytes, pixel)
			err = p.each(layout.CeilDiv(s.positions(), band), 0, func(task int, _ device.Ptr) {
				for _, g := range s.segments(task*band, min((task+1)*band, s.positions())) {
					p.depthwiseSegment(s, g, byTap)
				}
			})
		}
		return err
	})
}

// depthwiseSegment computes together the steps whose taps all fall inside the image, and the others one by one.
func (p *problem) depthwiseSegment(s *sweep, g segment, byTap device.Ptr) {
	pixel, rows := s.src.pixel(), s.rows.read(g.row)
	top, bottom := rows.within(s.rows.taps, s.src.height)
	x := tile.Stencil{
		N: s.src.channels, Outer: bottom - top, ARow: s.columns.stride * pixel,
		AOuter: rows.step * s.src.width * pixel, AInner: s.columns.offset.step * pixel,
		BOuter: s.rows.index.step * p.kernel[1] * pixel, BInner: s.columns.index.step * pixel,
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
		x.M, x.A = g.length, s.src.at(g.image, rows.at(top), columns.at(left))
		x.B = byTap + device.Ptr((s.rows.index.at(top)*p.kernel[1]+s.columns.index.at(left))*pixel)
		x.C, x.CRow = s.written(g)
		p.Stencil(&x)
	}
}

// depthwiseWeightGradient sums each part of the positions by tap, a band at a time, and then the parts.
func (p *problem) depthwiseWeightGradient() error {
	s, channels, pixel := &p.sweeps(device.Forward)[0], p.x.channels, p.x.pixel()
	positions, partBytes := s.positions(), p.taps()*pixel
	length := layout.CeilDiv(positions, partsFor(positions*pixel/bandBytes, partBytes))
	parts := layout.CeilDiv(positions, length)
	return borrow(p.scratch, parts*partBytes, func(sums device.Ptr) error {
		err := p.each(parts, 0, func(part int, _ device.Ptr) {
			sum, band := sums+device.Ptr(part*partBytes), layout.CeilDiv(bandBytes, pixel)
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
			byTap := p.total(room, p.matrix(sums, partBytes), parts, p.taps()*channels)
			p.Copy(p.Packed(p.weight, p.taps()), p.Packed(byTap, channels).T(), channels, p.taps())
		})
	})
}

// addTaps adds a segment's terms to the sum of each tap. The taps of one column of the kernel share their reads of Y.
func (p *problem) addTaps(sum device.Ptr, s *sweep, g segment) {
	pixel, rows := p.x.pixel(), s.rows.read(g.row)
	top, bottom := rows.within(s.rows.taps, p.x.height)
	x := tile.Stencil{
		M: bottom - top, N: p.x.channels, Outer: 1, ARow: rows.step * p.x.width * pixel,
		AInner: s.columns.stride * pixel, BInner: pixel, CRow: p.kernel[1] * pixel, Add: 1,
	}
	for tap := range s.columns.taps {
		columns := progression{s.columns.read(g.column).at(tap), s.columns.stride}
		left, right := columns.within(g.length, p.x.width)
		if x.Inner = right - left; x.Inner > 0 && x.M > 0 {
			x.A, x.B = p.x.at(g.image, rows.at(top), columns.at(left)), p.y.at(g.image, g.row, g.column+left)
			x.C = sum + device.Ptr((top*p.kernel[1]+tap)*pixel)
			p.Stencil(&x)
		}
	}
}
