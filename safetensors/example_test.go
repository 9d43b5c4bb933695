package safetensors_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

// Save a layer, and load it into one of another type.
func Example() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		dir, err := os.MkdirTemp("", "example")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		path := filepath.Join(dir, "layer.safetensors")

		if err := safetensors.Save(s, path, nn.NewLinear(s, nil, 2, 2, nn.Init(tensor.Ones))); err != nil {
			return err
		}
		layer := nn.NewLinear(s, nil, 2, 2, nn.Init(tensor.Empty), nn.DType(dtype.BFloat16))
		if err := safetensors.Load(s, path, layer); err != nil {
			return err
		}
		fmt.Println(tensor.ToSlice[float32](layer.Weight.Value(s)))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1 1 1 1]
}
