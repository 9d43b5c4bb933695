// Recurrence shows that filling a buffer in place costs time in proportion to the number of steps,
// backward included. It fails if ten times the steps take more than twenty times as long.
//
//	bench/run recurrence
package main

import (
	"fmt"
	"log"
	"math"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

const (
	width       = 4
	short, long = 10_000, 100_000
	limit       = 20
	rounds      = 5
)

// filling is an order in which to fill a buffer: state returns the view that holds step t.
type filling struct {
	name  string
	shape func(steps int) []int
	state func(h *tensor.Tensor, t int) *tensor.Tensor
}

var fillings = []filling{
	{"rows", func(n int) []int { return []int{n, width} }, func(h *tensor.Tensor, t int) *tensor.Tensor { return h.Select(0, t) }},
	{"columns", func(n int) []int { return []int{width, n} }, func(h *tensor.Tensor, t int) *tensor.Tensor { return h.Select(1, t) }},
	{"columns of a flat buffer", func(n int) []int { return []int{width * n} },
		func(h *tensor.Tensor, t int) *tensor.Tensor { return h.View(width, -1).Select(1, t) }},
}

func (f filling) time(steps int) (time.Duration, error) {
	start := time.Now()
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		w := tensor.Ones(s, dtype.Float32, width).RequireGrad()
		h := tensor.Ones(s, dtype.Float32, f.shape(steps)...)
		for t := 1; t < steps; t++ {
			s.Nest(func() *tensor.Tensor {
				f.state(h, t).CopyFrom(f.state(h, t-1).Mul(w))
				return nil
			})
		}
		if copied := s.Stats().CopiedBytes; copied != 0 {
			return fmt.Errorf("%d bytes were copied", copied)
		}
		if err := h.Sum().Backward(); err != nil {
			return err
		}
		tensor.ToSlice[float32](w.Grad())
		return nil
	})
	return time.Since(start), err
}

// best returns the shortest of several runs.
func (f filling) best(steps int) time.Duration {
	best := time.Duration(math.MaxInt64)
	for range rounds {
		took, err := f.time(steps)
		if err != nil {
			log.Fatal(err)
		}
		best = min(best, took)
	}
	return best
}

func main() {
	worst := 0.0
	for _, f := range fillings {
		few, many := f.best(short), f.best(long)
		ratio := float64(many) / float64(few)
		worst = max(worst, ratio)
		fmt.Printf("%-25s %d steps: %4d ms   %d steps: %5d ms   ratio %.1f\n", f.name, short, few.Milliseconds(), long, many.Milliseconds(), ratio)
	}
	if worst > limit {
		log.Fatalf("a ratio of %.1f is over the limit of %d", worst, limit)
	}
}
