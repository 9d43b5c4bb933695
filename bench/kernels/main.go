// Kernels times the tutorial's kernels: on a GPU beside the same kernels in Triton, and on the CPU
// beside the built-in ops of PyTorch or of Slate. On a GPU it also times a step of training whose
// attention is Slate's own, written in the kernel language, beside one whose attention is cuDNN's.
//
//	bench/run kernels [-device cpu|cuda] [-only TEXT] [-shrink N] [-slate COMMAND]
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/slate/slate/bench/internal/lm"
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
	// rivalries make a second table.
	rivalries []rivalry
}

// rivalry is a work whose peer is Slate's own built-in ops.
type rivalry struct {
	work
	builtIn func(d data) (step func() error)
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
	slate := flag.String("slate", "slate", "the slate command")
	flag.Parse()
	log.SetFlags(0)
	suite, err := choose(*device)
	if err == nil {
		err = suite.run(*only, max(*shrink, 1))
	}
	if err == nil && *device == "cuda" && strings.Contains(stepName, *only) {
		err = timeStep(lm.Slate{Path: *slate}, max(*shrink, 1))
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
	var table peer.Table
	add := func(w work, theirs func(work, *tensor.Scope) peer.Timer) {
		if strings.Contains(w.name, only) {
			w.rows = max(w.rows/shrink, 1)
			err = errors.Join(err, su.time(w, theirs, table))
		}
	}
	table = peer.NewTable(os.Stdout, su.peer)
	for _, w := range su.works {
		add(w, func(w work, _ *tensor.Scope) peer.Timer {
			return python.Case(w.peerCase, w.rows, w.cols, w.dtype.String())
		})
	}
	if len(su.rivalries) > 0 {
		fmt.Println()
		table = peer.NewTable(os.Stdout, "Built-in ops")
	}
	for _, r := range su.rivalries {
		add(r.work, func(w work, s *tensor.Scope) peer.Timer { return w.timer(s, r.builtIn) })
	}
	return err
}

func (w work) timer(s *tensor.Scope, prepare func(data) func() error) peer.Timer {
	step := prepare(data{s, tensor.NewGenerator(1), w.rows, w.cols, w.dtype})
	// The end of a frame runs its launches, and does not wait for them. Without it, each would make the one before it dead.
	return peer.Loop(func() error { return s.Do(step) }, s.Sync)
}

func (su suite) time(w work, theirs func(work, *tensor.Scope) peer.Timer, table peer.Table) error {
	defer su.device.Trim()
	return tensor.Run(su.device, func(s *tensor.Scope) error {
		result, err := peer.Compare(w.timer(s, w.prepare), theirs(w, s), su.plan)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		table.Add(fmt.Sprintf("%s, %d × %d, %s", w.name, w.rows, w.cols, w.dtype), result, w.target)
		return nil
	})
}
