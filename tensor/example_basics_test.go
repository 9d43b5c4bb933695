package tensor_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

func Example() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := tensor.FromRows(s, [][]float32{{1, 2}, {3, 4}}).RequireGrad()
		if err := x.Square().Sum().Backward(); err != nil {
			return err
		}
		fmt.Println(tensor.ToRows[float32](x.Grad()))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [[2 4] [6 8]]
}

// Exp saves its result for the backward, so a write to that preserves the old values first.
func Example_inPlace() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := tensor.FromSlice(s, []float64{0, 1}).RequireGrad()
		if err := x.Exp().AddScalarInPlace(10).Sum().Backward(); err != nil {
			return err
		}
		fmt.Printf("%.3f, after %d copy\n", tensor.ToSlice[float64](x.Grad()), s.Stats().Copies)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [1.000 2.718], after 1 copy
}

// A misuse ends the function that Run was given, and comes back as an error.
func ExampleRun() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		tensor.Ones(s, dtype.Float32, 2, 3).Add(tensor.Ones(s, dtype.Float32, 4))
		return nil
	})
	if misuse, ok := errors.AsType[*tensor.Error](err); ok {
		fmt.Println(misuse.Op, misuse.Shapes, errors.Is(err, tensor.ErrShape))
	}
	// Output: Add [[2 3] [4]] true
}

// Only the result outlives the frame.
func ExampleScope_Nest() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		s.Nest(func() *tensor.Tensor { return tensor.Ones(s, dtype.Float32, 1024).Exp().Sin() })
		fmt.Println(s.Stats().InUseBytes, "bytes in use, of", s.Stats().PeakBytes, "at the peak")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 4096 bytes in use, of 12288 at the peak
}

// One step of gradient descent, without an optimizer.
func ExampleParam() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		p := tensor.NewParam(tensor.FromSlice(s, []float32{1, 2}))
		if err := s.Use(p).Square().Sum().Backward(); err != nil {
			return err
		}
		step := p.Grad(s).MulScalar(0.25)
		s.Update(p, func(w *tensor.Tensor) { w.SubInPlace(step) })
		p.ZeroGrad()
		fmt.Println(tensor.ToSlice[float32](p.Value(s)))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0.5 1]
}

// The first and second derivatives of x³ at 3.
func ExampleGrad() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := tensor.Scalar(s, 3.0).RequireGrad()
		y := x.PowScalar(3)
		for range 2 {
			grads, err := tensor.Grad(y, []*tensor.Tensor{x}, tensor.CreateGraph())
			if err != nil {
				return err
			}
			y = grads[0]
			fmt.Println(tensor.Item[float64](y))
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 27
	// 18
}

// Four ops, in one kernel and with no temporaries.
func ExampleFuse() {
	hypot := tensor.Fuse(func(x ...*tensor.Tensor) *tensor.Tensor { return x[0].Square().Add(x[1].Square()).Sqrt() })
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		fmt.Println(tensor.ToSlice[float32](hypot(tensor.FromSlice(s, []float32{5, 9}), tensor.Scalar(s, 12.0))))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [13 15]
}
