package explain_test

import (
	"fmt"
	"log"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/tensor"
)

// A handle that stays open keeps the backward from writing a gradient over its buffer.
// The report says what releasing it would save, and a second recording bears that out.
func ExampleRecord() {
	peak := func(release bool) (report *explain.Report) {
		err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) (err error) {
			x := tensor.Ones(s, dtype.Float32, 64, 64).RequireGrad()
			report, err = explain.Record(s, func() error {
				y := x.Exp()
				loss := y.Sum()
				if release {
					y.Release()
				}
				return loss.Backward()
			})
			return err
		})
		if err != nil {
			log.Fatal(err)
		}
		return report
	}
	before, after := peak(false), peak(true)
	advice := before.Advice[0]
	fmt.Println(advice.Title, "to save", advice.Bound, advice.Bytes)
	fmt.Println("saved", before.PeakBytes-after.PeakBytes)
	// Output:
	// Release the handle made at example_test.go:19 to save exactly 16384
	// saved 16384
}

// Every copy that an in-place write forces is listed, with the line that saved and the line that wrote.
func ExampleCopy() {
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		x := tensor.Ones(s, dtype.Float32, 8, 8).RequireGrad()
		report, err := explain.Record(s, func() error {
			y := x.Exp()
			y.AddScalarInPlace(10)
			return y.Sum().Backward()
		})
		if err != nil {
			return err
		}
		for _, c := range report.Copies {
			fmt.Println(c.Type, "saved by", c.Savers[0], "written by", c.Writer)
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: float32[8 8] saved by Exp (example_test.go:47) written by AddScalarInPlace (example_test.go:48)
}
