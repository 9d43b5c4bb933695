// Kernels runs the tutorial of docs/kernels.md, and checks each of its kernels against plain ops.
//
//	go run ./examples/kernels [-device auto|cpu|cuda] [-ir]
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

func main() {
	name := flag.String("device", "auto", "auto, cpu or cuda")
	listings := flag.Bool("ir", false, "print each kernel's IR")
	flag.Parse()
	log.SetFlags(0)
	device, err := choose(*name)
	if err == nil {
		err = run(os.Stdout, device, *listings)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func choose(name string) (tensor.Device, error) {
	switch name {
	case "auto":
		if gpu, err := tensor.CUDA(0); err == nil {
			return gpu, nil
		}
		return tensor.CPU(), nil
	case "cpu":
		return tensor.CPU(), nil
	case "cuda":
		return tensor.CUDA(0)
	}
	return tensor.Device{}, fmt.Errorf("there is no device %q: use auto, cpu or cuda", name)
}

func run(out io.Writer, device tensor.Device, listings bool) error {
	for _, l := range lessons {
		fmt.Fprintf(out, "%s, on %s\n", l.function.Name, device)
		for i, k := range l.kernels {
			fmt.Fprintf(out, "  the %s kernel stores to %q\n", []string{"forward", "backward"}[i], k.Writes())
			if listings {
				fmt.Fprintln(out, k)
			}
		}
		err := tensor.Run(device, func(s *tensor.Scope) error {
			difference, reused, err := l.compare(data{s, tensor.NewGenerator(1), dtype.Float32, 64, 1000}, 1e-5)
			if err == nil {
				fmt.Fprintf(out, "  the result and its gradients are within %.0e of plain ops\n", difference)
				fmt.Fprintf(out, "  Take handed over %d bytes with no copy\n", reused)
			}
			return err
		})
		if err != nil {
			return err
		}
		err = slatetest.CheckFunction(device, l.function, func(s *tensor.Scope) []*tensor.Tensor {
			return l.inputs(data{s, tensor.NewGenerator(2), dtype.Float64, 3, 7})
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "  slatetest.CheckFunction finds no fault")
	}
	return nil
}

// compare returns how far the Function is from plain ops in float64, as a share of the largest
// element, and the bytes that its backward reused. More than tolerance is an error.
func (l lesson) compare(d data, tolerance float64) (difference float64, reused int64, err error) {
	var leaves, copies, exact []*tensor.Tensor
	for _, x := range l.inputs(d) {
		// The Function gets what a model would give it: intermediate results that nobody else holds.
		copies = append(copies, x.Clone().Donate())
		if x.RequiresGrad() {
			leaves, x = append(leaves, x), x.To(dtype.Float64)
		}
		exact = append(exact, x)
	}
	got, want := l.function.Apply(copies...), l.plain(exact...)
	seed := tensor.Randn(d.s, d.random, got.DType(), got.Shape()...)
	gotGrads, err := tensor.Grad(got, leaves, tensor.Seed(seed))
	if err != nil {
		return 0, 0, err
	}
	reused = d.s.Stats().ReusedBytes
	wantGrads, err := tensor.Grad(want, leaves, tensor.Seed(seed.To(dtype.Float64)))
	if err != nil {
		return 0, 0, err
	}
	difference = distance(got, want)
	for i := range leaves {
		difference = max(difference, distance(gotGrads[i], wantGrads[i]))
	}
	if !(difference <= tolerance) {
		err = fmt.Errorf("%s differs from plain ops by %g", l.function.Name, difference)
	}
	return difference, reused, err
}

func distance(got, want *tensor.Tensor) float64 {
	want = want.To(dtype.Float64)
	return tensor.Item[float64](got.Sub(want).Abs().Max().Div(want.Abs().Max()))
}
