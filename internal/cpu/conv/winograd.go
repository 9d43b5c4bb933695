package conv

import (
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Winograd's F(2×2, 3×3) computes a patch of 2×2 results from 16 products in place of 36. Its
// transforms only add, subtract and halve, so it is about as accurate as the plain sum.
// Each of the 16 terms is a matrix product over the channels, with a row for each patch.

const (
	terms = 16
	// With fewer channels or patches, the transforms cost what the products save.
	fewestChannels, fewestPatches = 32, 128
	// sharedBytes bounds the terms that the workers hold together, and ownBytes those that one holds by itself.
	sharedBytes, ownBytes = 6 << 20, 400 << 10
)

// patches returns how many cover the result: down and across an image, and in all.
func (s *sweep) patches() (down, across, all int) {
	down, across = layout.CeilDiv(s.rows.steps, 2), layout.CeilDiv(s.columns.steps, 2)
	return down, across, s.dst.count * down * across
}

// suitsWinograd reports whether that saves time, with a transformed weight that is small beside the images.
func (p *problem) suitsWinograd(s *sweep) bool {
	in, out := s.src.channels, s.dst.channels
	_, _, patches := s.patches()
	return p.kernel == [2]int{3, 3} && p.Stride == [2]int{1, 1} && p.Dilation == [2]int{1, 1} && p.groups == 1 &&
		min(in, out) >= fewestChannels && (in|out)%tile.PatchLanes == 0 && patches >= fewestPatches &&
		terms*in*out <= max(sharedBytes/p.Size, s.positions()*(in+out))
}

// winograd computes Y or X.
func (p *problem) winograd(s *sweep, pass device.ConvolutionPass) error {
	plain := p.panelsFor(s.src, s.dst, p.taps())
	w := p.panelsFor(s.src, s.dst, terms)
	return borrow(p.scratch, w.group+s.src.pixel(), func(first device.Ptr) error {
		w.first = first
		err := borrow(p.scratch, plain.group, func(first device.Ptr) error {
			plain.first = first
			if err := p.packWeight(plain, []sweep{*s}, pass); err != nil {
				return err
			}
			return p.spreadWeight(w, plain)
		})
		if err != nil {
			return err
		}
		b := batch{problem: p, sweep: s, weight: w, zeros: first + device.Ptr(w.group)}
		zero(b.zeros, s.src.pixel())
		return b.runAll()
	})
}

// spreadWeight makes the terms of each kernel g, which are G·g·Gᵀ, by a product with a constant matrix.
func (p *problem) spreadWeight(w, plain panels) error {
	const rows = 16
	g := [4][3]float64{{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}}
	down := w.inputs / rows
	return p.each(layout.CeilDiv(w.outputs, w.width)*down, terms*9*p.Size, func(task int, room device.Ptr) {
		for i := range terms * 9 {
			p.set(room+device.Ptr(i*p.Size), g[i/9/4][i%9/3]*g[i/9%4][i%3])
		}
		row, column := task%down*rows, task/down*w.width
		x := tile.Block{C: w.at(0, row, column), M: terms, N: rows * w.width, K: 9, CRow: w.inputs * w.row, Alpha: 1}
		x.SetA(p.Packed(room, 9))
		x.SetB(p.matrix(plain.at(0, row, column), x.CRow), p.Panel)
		p.Multiply(x)
	})
}

// batch is a range of patches, with room for their terms before and after the products.
type batch struct {
	*problem
	sweep   *sweep
	weight  panels
	zeros   device.Ptr // a pixel of them
	size    int        // the most patches
	in, out device.Ptr
}

// termBytes returns the room for one term of each patch, in a batch of those images.
func (b *batch) termBytes(m *images) int { return b.rowBytes(b.size * m.channels) }

// runAll gives each worker whole batches if its cache holds the weight. Otherwise they share each stage of larger ones.
func (b batch) runAll() error {
	s := b.sweep
	_, _, patches := s.patches()
	own, room := b.weight.group <= blockBytes(), sharedBytes
	if own {
		room = ownBytes
	}
	b.size = evenly(patches, max(room/(terms*(s.src.pixel()+s.dst.pixel())), 4*tile.Sliver), tile.Sliver)
	batches, inBytes := layout.CeilDiv(patches, b.size), terms*b.termBytes(s.src)
	bytes := inBytes + terms*b.termBytes(s.dst)
	run := func(b batch, i, workers int, room device.Ptr) {
		b.in, b.out = room, room+device.Ptr(inBytes)
		b.run(i*b.size, min(b.size, patches-i*b.size), workers)
	}
	if own {
		return b.each(batches, bytes, func(i int, room device.Ptr) { run(b, i, 1, room) })
	}
	return borrow(b.scratch, bytes, func(room device.Ptr) error {
		for i := range batches {
			run(b, i, b.workers, room)
		}
		return nil
	})
}

func (b *batch) run(first, count, workers int) {
	s, w := b.sweep, &b.weight
	inRuns := func(do func(i int)) {
		const run = 4
		parallel.For(workers, layout.CeilDiv(count, run), func(_, task int) {
			for i := task * run; i < min((task+1)*run, count); i++ {
				do(i)
			}
		})
	}
	inTerm, outTerm := b.termBytes(s.src), b.termBytes(s.dst)
	inRuns(func(i int) {
		x := tile.Patch{Terms: b.in + device.Ptr(i*s.src.pixel()), Step: inTerm, N: w.inputs}
		b.locate(x.Pixels[:], s.src, first+i, 4, [2]int{s.rows.offset.first, s.columns.offset.first}, b.zeros)
		b.SpreadPatch(x)
	})
	columns := evenly(w.outputs, max(blockBytes()/(2*w.inputs*w.row), 1)*w.width, w.width)
	across := layout.CeilDiv(w.outputs, columns)
	parallel.For(workers, terms*across, func(_, task int) {
		term, column := task/across, task%across*columns
		x := tile.Block{
			B: w.at(0, term*w.inputs, column), BStep: w.row, BPanel: w.panel, C: b.out + device.Ptr(term*outTerm+column*b.Size), CRow: s.dst.pixel(),
			M: count, N: min(columns, w.outputs-column), K: w.inputs, Alpha: 1,
		}
		x.SetA(b.Packed(b.in+device.Ptr(term*inTerm), w.inputs))
		b.Multiply(x)
	})
	inRuns(func(i int) {
		x := tile.Patch{Terms: b.out + device.Ptr(i*s.dst.pixel()), Step: outTerm, N: w.outputs}
		b.locate(x.Pixels[:], s.dst, first+i, 2, [2]int{}, x.Terms) // what lies outside goes over a term that has been read
		b.CollectPatch(x)
	})
}

// locate finds a square of pixels at an offset from a patch. Those outside the image are at beyond.
func (b *batch) locate(pixels []device.Ptr, m *images, patch, side int, offset [2]int, beyond device.Ptr) {
	down, across, _ := b.sweep.patches()
	line := patch / across
	top, left := line%down*2+offset[0], (patch-line*across)*2+offset[1]
	first, pixel := m.at(line/down, top, left), m.pixel()
	for i := range side {
		for j := range side {
			if pixels[i*side+j] = beyond; uint(top+i) < uint(m.height) && uint(left+j) < uint(m.width) {
				pixels[i*side+j] = first + device.Ptr((i*m.width+j)*pixel)
			}
		}
	}
}
