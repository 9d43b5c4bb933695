package dist_test

import (
	"fmt"
	"log"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// Fit y = 3x. Under "mpirun -n 4", each rank takes one point, and the result is the same.
func ExampleDataParallel() {
	points := []float64{1, 2, 3, 4}
	err := dist.Run(func(g *dist.Group) error {
		mine := points[len(points)*g.Rank()/g.Size() : len(points)*(g.Rank()+1)/g.Size()]
		return tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			slope := tensor.NewParam(tensor.Scalar(s, 0.0))
			params := []*tensor.Param{slope}
			parallel, err := dist.NewDataParallel(s, g, params, dist.Mean)
			if err != nil {
				return err
			}
			opt := optim.SGD(params, 0.05)
			for range 20 {
				err := s.Do(func() error {
					defer opt.ZeroGrad()
					x := tensor.FromSlice(s, mine)
					loss := x.Mul(s.Use(slope)).Sub(x.MulScalar(3)).Square().Mean()
					if err := parallel.Backward(loss); err != nil {
						return err
					}
					return opt.Step(s)
				})
				if err != nil {
					return err
				}
			}
			if g.Rank() == 0 {
				fmt.Printf("%.3f\n", tensor.Item[float64](slope.Value(s)))
			}
			return nil
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 3.000
}

// Count the ranks. Reading the tensor waits for the sum.
func ExampleGroup_AllReduce() {
	err := dist.Run(func(g *dist.Group) error {
		return tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			count := tensor.Scalar(s, 1)
			g.AllReduce(count, dist.Sum)
			fmt.Println("rank", g.Rank(), "of", tensor.Item[int](count))
			return nil
		})
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: rank 0 of 1
}
