// Command vision measures a training step of a ResNet, written plainly, beside the same model in PyTorch with its channels last.
//
//	bench/run vision [-device cpu|cuda] [-layers 50] [-batch 128] [-peers eager,compile] [-rounds N] [-report step.html]
//
// The CPU takes ResNet-18 and 16 images in float32, and a GPU ResNet-50 and 128 images in mixed bfloat16.
// The binary needs nothing beside it but a Python with torch: python3, or the one that SLATE_PYTHON names.
package main

import (
	"cmp"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

//go:embed peer.py
var script string

const (
	side = 224
	// warmSteps are taken by each side before its peak is measured and it is timed.
	warmSteps = 3
	// memoryTarget is the most that Slate's peak may be of eager PyTorch's.
	memoryTarget = 0.6
)

type bench struct {
	device, peers, report string
	layers, batch         int
	plan                  peer.Plan
	speedTarget           float64 // beside eager PyTorch
}

func main() {
	b := &bench{}
	flag.StringVar(&b.device, "device", "cpu", "cpu or cuda")
	flag.IntVar(&b.layers, "layers", 0, "18, 34, 50 or 101, if not the device's usual depth")
	flag.IntVar(&b.batch, "batch", 0, "the images in a step, if not the device's usual number")
	flag.StringVar(&b.peers, "peers", "eager", "the modes of PyTorch, with commas between them: eager, compile, or none")
	flag.IntVar(&b.plan.Rounds, "rounds", 5, "turns of each side")
	flag.StringVar(&b.report, "report", "", "a `file` for the report of one step")
	flag.Parse()
	log.SetFlags(0)
	if err := b.run(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run() (err error) {
	device, options := tensor.CPU(), []tensor.Option(nil)
	switch b.device {
	case "cpu":
		b.layers, b.batch, b.speedTarget = cmp.Or(b.layers, 18), cmp.Or(b.batch, 16), 1
		b.plan.Turn, b.plan.Pause = time.Second/2, 50*time.Millisecond
	case "cuda":
		b.layers, b.batch, b.speedTarget, b.plan.Turn = cmp.Or(b.layers, 50), cmp.Or(b.batch, 128), 1.2, time.Second/3
		device, err = tensor.CUDA(0)
		options = append(options, tensor.ComputeDType(dtype.BFloat16))
	default:
		err = fmt.Errorf("there is no device %q: use cpu or cuda", b.device)
	}
	if _, known := depths[b.layers]; err == nil && (!known || b.batch < 1 || b.plan.Rounds < 1) {
		err = errors.New("give 18, 34, 50 or 101 layers, and at least one image and one round")
	}
	for mode := range strings.SplitSeq(b.peers, ",") {
		if mode != "eager" && mode != "compile" && mode != "none" {
			err = fmt.Errorf("there is no peer %q: use eager, compile or none", mode)
		}
	}
	if err != nil {
		return err
	}
	return tensor.Run(device, b.measure, options...)
}

// outcome is what a side reports of its warm steps. The sides draw different weights, from the same distributions.
type outcome struct {
	Bytes  int64
	Losses []float64
}

func (o outcome) String() string {
	return fmt.Sprintf("peak %.0f MiB, loss %.3f to %.3f", float64(o.Bytes)/(1<<20), o.Losses[0], o.Losses[warmSteps])
}

func (b *bench) measure(s *tensor.Scope) error {
	g := tensor.NewGenerator(1)
	net := newResNet(s, g, b.layers)
	opt := optim.SGD(nn.Params(net), 0.01, optim.Momentum(0.9))
	images, labels := tensor.Randn(s, g, dtype.Float32, b.batch, 3, side, side), tensor.RandInt(s, g, dtype.Int64, 0, classes, b.batch)
	var ours outcome
	step := func() error {
		return s.Do(func() error {
			defer opt.ZeroGrad()
			loss := tensor.CrossEntropy(net.Forward(images), labels)
			if err := loss.Backward(); err != nil {
				return err
			}
			err := opt.Step(s)
			ours.Losses = append(ours.Losses, tensor.Item[float64](loss))
			return err
		})
	}
	timer := peer.Loop(step, s.Sync)
	first, err := timer(1)
	if err == nil {
		_, err = timer(warmSteps - 2)
	}
	if err != nil {
		return err
	}
	took, err := timer(1)
	if err != nil {
		return err
	}
	s.ResetPeak()
	if _, err := timer(1); err != nil {
		return err
	}
	ours.Bytes = s.Stats().PeakBytes
	fmt.Printf("ResNet-%d on %d images, on %s\nSlate: first step %.1f s, then %.1f ms, %s\n", b.layers, b.batch, s.Device(), first.Seconds(), 1e3*took.Seconds(), ours)
	for mode := range strings.SplitSeq(b.peers, ",") {
		if mode != "none" {
			err = errors.Join(err, b.compare(mode, timer, ours))
		}
	}
	if err != nil || b.report == "" {
		return err
	}
	report, err := explain.Record(s, step)
	if err != nil {
		return err
	}
	return report.WriteFile(b.report)
}

func (b *bench) compare(mode string, timer peer.Timer, ours outcome) (err error) {
	python, err := peer.Start(script)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, python.Close()) }()
	theirTimer := python.Case("training", b.device, mode, b.layers, depths[b.layers], b.batch)
	if _, err := theirTimer(warmSteps); err != nil {
		return err
	}
	var theirs outcome
	if err := python.Call(&theirs, "outcome"); err != nil {
		return err
	}
	result, err := peer.Compare(timer, theirTimer, b.plan)
	if err != nil {
		return err
	}
	share, verdict, target := float64(ours.Bytes)/float64(theirs.Bytes), "", 1.0
	if mode == "eager" {
		if verdict, target = ", which meets the target of ", b.speedTarget; share > memoryTarget {
			verdict = ", which MISSES the target of "
		}
		verdict += fmt.Sprint(memoryTarget)
	}
	fmt.Printf("\nPyTorch, %s: %s. Slate's peak is %.2f of that%s\n", mode, theirs, share, verdict)
	peer.NewTable(os.Stdout, "PyTorch").Add("A training step", result, target)
	return nil
}
