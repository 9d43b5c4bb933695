package conv

import (
	"math/bits"

	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	// summedPositions is how many positions are summed in registers.
	summedPositions = 256
	// The positions are split into parts, each with a copy of the gradient, so that a small weight has work for many cores.
	mostParts, partsBytes = 64, 5 << 20
	// packedKernels is how many rows of the transposed Y are packed and then multiplied at once.
	packedKernels = 16 * tile.Sliver
)

// partsFor returns how many parts to sum apart, of at most that many, if each takes so many bytes. It is a power of 2.
func partsFor(most, bytes int) int {
	return 1 << (bits.Len(uint(max(min(most, mostParts, partsBytes/bytes), 1))) - 1)
}

// weightGradient computes W as the product of the transposed Y with the unfolded X.
func (p *problem) weightGradient() error {
	s := &p.sweeps(device.Forward)[0]
	positions, m, n := s.positions(), p.y.channels/p.groups, p.taps()*p.x.channels/p.groups
	partBytes := p.y.channels * n * p.Size
	length := layout.CeilDiv(positions, partsFor(positions/summedPositions, partBytes))
	parts, depth := layout.CeilDiv(positions, length), evenly(length, summedPositions, 1)
	rows, columns := p.cut(parts*p.groups, m, n, m, blockBytes()/(depth*p.Size))
	down, across := layout.CeilDiv(m, rows), layout.CeilDiv(n, columns)
	unfoldedBytes, sliverBytes := depth*p.rowBytes(columns), p.rowBytes(depth*tile.Sliver)

	return borrow(p.scratch, parts*partBytes, func(sums device.Ptr) error {
		err := p.each(parts*p.groups*across*down, unfoldedBytes+packedKernels/tile.Sliver*sliverBytes, func(task int, room device.Ptr) {
			part, group := task/(p.groups*across*down), task/(across*down)%p.groups
			column, row := task/down%across*columns, task%down*rows
			unfolded, slivers := p.matrix(room, p.rowBytes(columns)), room+device.Ptr(unfoldedBytes)
			sum := p.Packed(sums+device.Ptr(part*partBytes), n).From(group*m, column)
			x := tile.Block{N: min(columns, n-column), CRow: sum.Row, Alpha: 1}
			x.SetA(p.Packed(slivers, tile.Sliver).T())
			x.SetB(unfolded, p.Panel)
			x.ASliver = sliverBytes
			runs := p.runs(nil, s, group, column, column+x.N)
			for at, end := part*length, min((part+1)*length, positions); at < end; at += depth {
				x.K = min(depth, end-at)
				p.gather(unfolded, s, runs, at, at+x.K)
				for k, last := row, min(row+rows, m); k < last; k += packedKernels {
					x.M, x.C = min(packedKernels, last-k), sum.From(k, 0).First
					p.packSlivers(&x, p.Packed(p.y.first, p.y.channels).From(at, group*m+k))
					p.Multiply(x)
				}
				x.Beta = 1
			}
		})
		if err != nil {
			return err
		}
		return p.finishWeight(sums, parts, partBytes)
	})
}

// packSlivers fills the A of x with the transpose of src.
func (p *problem) packSlivers(x *tile.Block, src tile.Matrix) {
	whole := x.M / tile.Sliver
	if whole > 0 {
		p.Pack(tile.Slivers{Dst: x.A, Src: src.First, Count: whole, Steps: x.K, DstSliver: x.ASliver, SrcStep: src.Row})
	}
	p.Copy(p.Packed(x.A+device.Ptr(whole*x.ASliver), tile.Sliver), src.From(0, whole*tile.Sliver), x.K, x.M%tile.Sliver)
}

// finishWeight adds up the parts, in which a kernel goes by tap and then by channel, and writes W in its own order.
func (p *problem) finishWeight(sums device.Ptr, parts, partBytes int) error {
	channels := p.x.channels / p.groups
	bytes := p.taps() * channels * p.Size
	batch := layout.CeilDiv(1<<16, parts*bytes)
	return p.each(layout.CeilDiv(p.y.channels, batch), p.totalBytes(parts, bytes), func(task int, room device.Ptr) {
		for k := task * batch; k < min((task+1)*batch, p.y.channels); k++ {
			kernel := p.total(room, p.matrix(sums+device.Ptr(k*bytes), partBytes), parts, bytes/p.Size)
			p.Copy(p.Packed(p.weight+device.Ptr(k*bytes), p.taps()), p.Packed(kernel, channels).T(), channels, p.taps())
		}
	})
}

// totalBytes is the room that total needs for rows of that many bytes.
func (p *problem) totalBytes(rows, bytes int) int {
	if rows == 1 {
		return 0
	}
	return bytes + p.Size
}

// total returns the sum of the rows of src, which it puts in room unless there is just one.
func (p *problem) total(room device.Ptr, src tile.Matrix, rows, columns int) device.Ptr {
	if rows == 1 {
		return src.First
	}
	one := room + device.Ptr(columns*p.Size)
	p.set(one, 1)
	x := tile.Block{A: one, C: room, M: 1, N: columns, K: rows, Alpha: 1}
	x.SetB(src, p.Panel)
	p.Multiply(x)
	return room
}
