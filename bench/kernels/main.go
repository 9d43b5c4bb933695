// Kernels times the tutorial's kernels: on a GPU beside the same kernels in Triton, and on the CPU
// beside PyTorch's built-in ops.
//
//	bench/run kernels [-device cpu|cuda] [-only TEXT] [-shrink N]
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// suite is the comparison on one device.
type suite struct {
	device tensor.Device
	peer   string
	script string
	plan   peer.Plan
	works  []work
}

// work is one row of the table. Both sides prepare it for rows × cols elements.
type work struct {
	name       string
	rows, cols int
	dtype      dtype.DType
	prepare    func(d data) (step func() error)
	peerCase   string
	target     float64
}

// data makes the tensors of one work.
type data struct {
	s          *tensor.Scope
	random     *tensor.Generator
	rows, cols int
	dtype      dtype.DType
}

func (d data) normal(shape ...int) *tensor.Tensor {
	return tensor.Randn(d.s, d.random, d.dtype, shape...)
}

func (d data) matrix() *tensor.Tensor { return d.normal(d.rows, d.cols) }

func (d data) vector() *tensor.Tensor { return d.normal(d.rows * d.cols) }

func (d data) targets() *tensor.Tensor {
	return tensor.RandInt(d.s, d.random, dtype.Int64, 0, int64(d.cols), d.rows)
}

const eps = 1e-5

func main() {
	device := flag.String("device", "cpu", "cpu or cuda")
	only := flag.String("only", "", "time only the work whose name has this text")
	shrink := flag.Int("shrink", 1, "divide the number of rows by this, to try the program out")
	flag.Parse()
	log.SetFlags(0)
	suite, err := choose(*device)
	if err == nil {
		err = suite.run(*only, max(*shrink, 1))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func choose(device string) (suite, error) {
	switch device {
	case "cpu":
		return cpuSuite(), nil
	case "cuda":
		return gpuSuite()
	}
	return suite{}, fmt.Errorf("there is no device %q: use cpu or cuda", device)
}

// run goes on after a work fails, and returns all the failures.
func (su suite) run(only string, shrink int) (err error) {
	python, err := peer.Start(su.script)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, python.Close()) }()
	var about string
	if err := python.Call(&about, "about"); err != nil {
		return err
	}
	fmt.Printf("%s\n\n", about)
	table := peer.NewTable(os.Stdout, su.peer)
	for _, w := range su.works {
		if strings.Contains(w.name, only) {
			w.rows = max(w.rows/shrink, 1)
			err = errors.Join(err, su.time(w, python, table))
		}
	}
	return err
}

func (su suite) time(w work, python *peer.Python, table peer.Table) error {
	defer su.device.Trim()
	return tensor.Run(su.device, func(s *tensor.Scope) error {
		step := w.prepare(data{s, tensor.NewGenerator(1), w.rows, w.cols, w.dtype})
		// The end of a frame runs its launches, and does not wait for them. Without it, each would make the one before it dead.
		framed := func() error { return s.Do(step) }
		result, err := peer.Compare(peer.Loop(framed, s.Sync), python.Case(w.peerCase, w.rows, w.cols, w.dtype.String()), su.plan)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		table.Add(fmt.Sprintf("%s, %d × %d, %s", w.name, w.rows, w.cols, w.dtype), result, w.target)
		return nil
	})
}
