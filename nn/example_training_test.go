package nn_test

import (
	"fmt"
	"log"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// Learn exclusive or.
func ExampleSequential() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		g := tensor.NewGenerator(1)
		model := nn.Sequential{
			nn.NewLinear(s, g, 2, 16, nn.Init(nn.KaimingNormal(g, 0))), nn.ReLU{}, nn.NewDropout(g, 0.1),
			nn.NewLinear(s, g, 16, 2),
		}
		x := tensor.FromRows(s, [][]float32{{0, 0}, {0, 1}, {1, 0}, {1, 1}})
		y := tensor.FromSlice(s, []int{0, 1, 1, 0})
		opt := optim.AdamW(nn.Params(model), 0.05)
		for range 50 {
			err := s.Do(func() error {
				defer opt.ZeroGrad()
				if err := nn.CrossEntropy(model.Forward(x), y).Backward(); err != nil {
					return err
				}
				return opt.Step(s)
			})
			if err != nil {
				return err
			}
		}
		fmt.Println(tensor.ToSlice[int](nn.Predict(model, x).ArgMax(-1)))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 1 0]
}

func ExampleBatches() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		inputs, labels := tensor.Zeros(s, dtype.Float32, 10, 3), tensor.Zeros(s, dtype.Int64, 10)
		for batch := range nn.Batches(tensor.NewGenerator(1), 4, inputs, labels) {
			fmt.Println(batch[0].Shape(), batch[1].Shape())
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// [4 3] [4]
	// [4 3] [4]
	// [2 3] [2]
}
