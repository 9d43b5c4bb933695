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
		return c.Peak * (float64(step+1) / float64(c.Warmup))
	case step >= c.Steps:
		return c.Final
	}
	// Counted up from the lower end, with (1 - cos 2x)/2 as sin² x, no digits cancel.
	low, high, distance := c.Final, c.Peak, float64(c.Steps-step)
	if low > high {
		low, high, distance = high, low, float64(step)-float64(c.Warmup)
	}
	sine := math.Sin(math.Pi / 2 * (distance / (float64(c.Steps) - float64(c.Warmup))))
	return low + (high-low)*sine*sine
}
