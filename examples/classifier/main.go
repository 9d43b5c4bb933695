// Classifier trains a small network to tell three interlocking spirals apart.
//
//	go run ./examples/classifier
package main

import (
	"fmt"
	"log"
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

func main() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		accuracy, err := train(s)
		if err == nil {
			fmt.Printf("accuracy on new points: %.3f\n", accuracy)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

func train(s *tensor.Scope) (accuracy float64, err error) {
	g := tensor.NewGenerator(1)
	model := nn.Sequential{
		nn.NewLinear(s, g, 2, 32), nn.ReLU{},
		nn.NewLinear(s, g, 32, 32), nn.ReLU{}, nn.NewDropout(g, 0.1),
		nn.NewLinear(s, g, 32, 3),
	}
	opt := optim.AdamW(nn.Params(model), 0.01)
	points, labels := spirals(s, g, 1000)
	for range 20 {
		for batch := range nn.Batches(g, 64, points, labels) {
			err := s.Do(func() error {
				defer opt.ZeroGrad()
				if err := nn.CrossEntropy(model.Forward(batch[0]), batch[1]).Backward(); err != nil {
					return err
				}
				return opt.Step(s)
			})
			if err != nil {
				return 0, err
			}
		}
	}
	points, labels = spirals(s, g, 500)
	right := nn.Predict(model, points).ArgMax(1).Eq(labels)
	return tensor.Item[float64](right.To(dtype.Float32).Mean()), nil
}

// spirals draws n points, and returns them with the spiral that each lies on.
func spirals(s *tensor.Scope, g *tensor.Generator, n int) (points, labels *tensor.Tensor) {
	labels = tensor.RandInt(s, g, dtype.Int64, 0, 3, n)
	radius := tensor.Rand(s, g, dtype.Float32, n).AddScalar(0.2)
	angle := radius.MulScalar(5).Add(labels.MulScalar(2 * math.Pi / 3))
	points = tensor.Stack(1, radius.Mul(angle.Cos()), radius.Mul(angle.Sin()))
	return points.Add(tensor.Randn(s, g, dtype.Float32, n, 2).MulScalar(0.02)), labels
}
