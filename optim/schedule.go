package optim

import "math"

// Cosine is a schedule of learning rates: a straight rise to Peak over the first Warmup steps,
// and then half a cosine, which would reach Final at the step after the last.
type Cosine struct {
	Peak, Final float64
	Warmup      int
	Steps       int // in all, the warm-up included
}

// At returns the learning rate of a step, counted from 0. Past the end it stays at Final.
func (c Cosine) At(step int) float64 {
	switch step = max(step, 0); {
	case step < c.Warmup:
		return c.Peak * float64(step+1) / float64(c.Warmup)
	case step >= c.Steps:
		return c.Final
	}
	progress := float64(step-c.Warmup) / float64(c.Steps-c.Warmup)
	return c.Final + (c.Peak-c.Final)*(1+math.Cos(math.Pi*progress))/2
}
