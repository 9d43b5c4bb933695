package tensor

import (
	"math"

	"github.com/slate/slate/dtype"
)

// Interpolation is a way to find the values between the elements of a tensor.
type Interpolation int

// The modes of [Tensor.Interpolate], as in PyTorch. In one or three dimensions, Bilinear is linear or trilinear.
//
// An element is taken to be a cell with its value at the centre, and the edges of the input meet those of the result.
// With AlignCorners, the centres of their first and last cells meet instead. With Antialias, the filter widens as the
// input shrinks, so that every element counts, as in Pillow.
const (
	Nearest      Interpolation = iota // the cell in which the result's cell begins
	NearestExact                      // the cell in which its centre lies
	Bilinear
	BilinearAlignCorners
	BilinearAntialias
	Bicubic
	BicubicAlignCorners
	BicubicAntialias
)

// Interpolate returns t, which is [N, C, ...] or [C, ...], with its spatial dimensions resized to sizes.
// Only the nearest modes take integers and bools. The result has its channels last if t does.
func (t *Tensor) Interpolate(mode Interpolation, sizes ...int) *Tensor {
	c := begin("Interpolate", t)
	defer c.end()
	if mode < Nearest || mode > BicubicAntialias {
		c.fail(ErrArgument, "%d is not a mode: give one such as Nearest or Bilinear", mode)
	}
	if mode >= Bilinear {
		c.mustBeFloat(t)
	}
	c.mustResize(t, sizes)
	tables := make([]taps, len(sizes))
	for d, results := range sizes {
		dim := t.l.Rank - len(sizes) + d
		width, fill := mode.taps(t.l.Sizes[dim], results)
		tables[d] = c.newTaps(t, dim, results, width, fill)
	}
	r := resamplingOf(t, len(sizes))
	switch {
	case t.dtype.IsFloat():
		return c.yield(r.mix(c, t, tables))
	case t.dtype == dtype.Bool:
		return c.yield(r.maxima(c, t.To(dtype.Uint8), tables).To(dtype.Bool))
	}
	return c.yield(r.maxima(c, t, tables)) // of one element each
}

// taps returns the most taps that a result has, and a function that lists them.
func (mode Interpolation) taps(sources, results int) (width int, fill func(result int, add func(int, float64))) {
	scale := float64(sources) / float64(results)
	if mode <= NearestExact {
		// PyTorch finds the cell in float32, which decides where a position falls on a boundary.
		within, scale := float32(mode-Nearest)/2, float32(sources)/float32(results)
		return 1, func(result int, add func(int, float64)) {
			add(min(int(float32((float32(result)+within)*scale)), sources-1), 1)
		}
	}
	filter, radius := triangle, 1
	switch mode {
	case Bicubic, BicubicAlignCorners:
		filter, radius = cubic(-0.75), 2
	case BicubicAntialias:
		filter, radius = cubic(-0.5), 2
	}
	if mode == BilinearAntialias || mode == BicubicAntialias {
		return antialiased(filter, float64(radius), scale, sources)
	}
	return 2 * radius, func(result int, add func(int, float64)) {
		position := (float64(result)+0.5)*scale - 0.5
		if mode == BilinearAlignCorners || mode == BicubicAlignCorners {
			position = float64(result*(sources-1)) / float64(max(results-1, 1))
		}
		below := int(math.Floor(position))
		for i := below + 1 - radius; i <= below+radius; i++ {
			add(min(max(i, 0), sources-1), filter(math.Abs(float64(i)-position)))
		}
	}
}

// antialiased stretches a filter over all that a result covers. What reaches past an edge is left out.
func antialiased(filter func(float64) float64, radius, scale float64, sources int) (width int, fill func(int, func(int, float64))) {
	stretch := max(scale, 1)
	reach := radius * stretch
	return min(int(2*reach)+1, sources), func(result int, add func(int, float64)) {
		centre := (float64(result) + 0.5) * scale
		weight := func(i int) float64 { return filter(math.Abs(float64(i)+0.5-centre) / stretch) }
		start, end, total := max(int(centre-reach+0.5), 0), min(int(centre+reach+0.5), sources), 0.0
		for i := start; i < end; i++ {
			total += weight(i)
		}
		for i := start; i < end; i++ {
			add(i, weight(i)/total)
		}
	}
}

func triangle(distance float64) float64 { return max(1-distance, 0) }

// cubic returns Keys's filter, whose slope at a distance of 1 is a.
func cubic(a float64) func(distance float64) float64 {
	return func(x float64) float64 {
		switch {
		case x < 1:
			return ((a+2)*x-(a+3))*x*x + 1
		case x < 2:
			return a * (x - 1) * (x - 2) * (x - 2)
		}
		return 0
	}
}
