// Report trains a plain model for a step, and writes a page that says where its memory went.
//
//	go run ./examples/report step.html
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: report FILE, which ends in .html, .txt, .json or .trace.json")
	}
	report, err := recordStep(12, 256, 2048)
	if err != nil {
		log.Fatal(err)
	}
	if err := report.WriteFile(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	fmt.Println("wrote", os.Args[1])
}

func recordStep(depth, width, rows int) (report *explain.Report, err error) {
	err = tensor.Run(tensor.CPU(), func(s *tensor.Scope) (err error) {
		g := tensor.NewGenerator(1)
		m := newModel(s, g, depth, width)
		opt := optim.AdamW(m.weights, 1e-3)
		step := func() error {
			defer opt.ZeroGrad()
			x := tensor.Randn(s, g, dtype.Float32, rows, width)
			return errors.Join(m.loss(x).Backward(), opt.Step(s))
		}
		// The first step makes the optimizer's state, so the second is the one to look at.
		if err := s.Do(step); err != nil {
			return err
		}
		report, err = explain.Record(s, step)
		return err
	})
	return report, err
}
