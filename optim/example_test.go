package optim_test

import (
	"fmt"
	"log"

	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// Find the minimum of (x - 3)².
func Example() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := tensor.NewParam(tensor.Scalar(s, 0.0))
		opt := optim.SGD([]*tensor.Param{x}, 0.1, optim.Momentum(0.5))
		for range 50 {
			err := s.Do(func() error {
				defer opt.ZeroGrad()
				if err := s.Use(x).SubScalar(3).Square().Backward(); err != nil {
					return err
				}
				return opt.Step(s)
			})
			if err != nil {
				return err
			}
		}
		fmt.Printf("%.3f\n", tensor.Item[float64](x.Value(s)))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 3.000
}

// Pass each rate to Optimizer.SetLR before its step.
func ExampleCosine() {
	schedule := optim.Cosine{Peak: 1, Final: 0.1, Warmup: 2, Steps: 6}
	for step := range 7 {
		fmt.Printf(" %.2f", schedule.At(step))
	}
	// Output: 0.50 1.00 1.00 0.87 0.55 0.23 0.10
}
