package npy_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/slate/slate/npy"
	"github.com/slate/slate/tensor"
)

// However a file orders its elements and their bytes, it reads as the same tensor.
func Example() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		var file bytes.Buffer
		x := tensor.FromRows(s, [][]float32{{1, 2, 3}, {4, 5, 6}})
		if err := npy.Write(&file, x, npy.FortranOrder(), npy.BigEndian()); err != nil {
			return err
		}
		y, err := npy.Read(s, bytes.NewReader(file.Bytes()), int64(file.Len()))
		if err != nil {
			return err
		}
		fmt.Println(y.DType(), tensor.ToRows[float32](y))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: float32 [[1 2 3] [4 5 6]]
}
