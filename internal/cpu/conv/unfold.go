package conv

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// run is adjacent columns of the unfolded input that come from adjacent memory. Neighbouring taps often make one.
type run struct {
	row    int // the offset of the source's row
	start  int // bytes from the start of that row, for its first step; what lies outside the row is padding
	bytes  int
	column int // bytes from the first column that is gathered
}

// runs appends those that make up a range of a group's columns, which go by tap and then by channel.
func (p *problem) runs(list []run, s *sweep, group, from, to int) []run {
	channels := s.src.channels / p.groups
	for at := from; at < to; {
		tap, channel := at/channels, at%channels
		length := min(channels-channel, to-at)
		next := run{
			row:   s.rows.offset.at(tap / s.columns.taps),
			start: s.columns.offset.at(tap%s.columns.taps)*s.src.pixel() + (group*channels+channel)*p.Size,
			bytes: length * p.Size, column: (at - from) * p.Size,
		}
		if last := len(list) - 1; last >= 0 && list[last].row == next.row && list[last].start+list[last].bytes == next.start {
			list[last].bytes += next.bytes
		} else {
			list = append(list, next)
		}
		at += length
	}
	return list
}

// rowBytes returns the room for a gathered row. It is an odd number of cache lines, so that rows do not compete for a set.
func (p *problem) rowBytes(columns int) int {
	return (layout.CeilDiv(columns*p.Size, cacheLine) | 1) * cacheLine
}

// gather writes the columns of runs, for a range of positions, to the rows of dst.
func (p *problem) gather(dst tile.Matrix, s *sweep, runs []run, from, to int) {
	step, line := s.columns.stride*s.src.pixel(), s.src.width*s.src.pixel()
	for i, g := range s.segments(from, to) {
		for _, r := range runs {
			first := dst.First + device.Ptr(i*dst.Row+r.column)
			row := g.row*s.rows.stride + r.row
			if row < 0 || row >= s.src.height {
				for j := range g.length {
					zero(first+device.Ptr(j*dst.Row), r.bytes)
				}
				continue
			}
			src, starts := s.src.at(g.image, row, 0), progression{r.start + g.column*step, step}
			for j := 0; j < g.length; {
				start, at := starts.at(j), first+device.Ptr(j*dst.Row)
				if start < 0 || start+r.bytes > line {
					copyPadded(tile.Slice[byte](at, r.bytes), tile.Slice[byte](src, line), start)
					j++
					continue
				}
				inside := g.length - j
				for starts.at(j+inside-1)+r.bytes > line {
					inside--
				}
				p.Copy(p.matrix(at, dst.Row), p.matrix(src+device.Ptr(start), step), inside, r.bytes/p.Size)
				j += inside
			}
		}
	}
}

// copyPadded fills dst from line[start:], with zeros for what lies outside line.
func copyPadded(dst, line []byte, start int) {
	before := min(max(-start, 0), len(dst))
	clear(dst[:before])
	copied := copy(dst[before:], line[min(max(start, 0), len(line)):])
	clear(dst[before+copied:])
}
