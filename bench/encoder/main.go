// Command encoder measures a training step of BERT-base on padded batches, written plainly, beside the same model in eager PyTorch.
//
//	bench/run encoder [-device cpu|cuda] [-batch 32] [-length 512] [-dropout 0.1] [-mask] [-peer=false] [-rounds N] [-report steps.html]
//
// The CPU takes 8 rows of up to 256 tokens in float32, and a GPU 32 rows of up to 512 in mixed bfloat16.
// The binary needs nothing beside it but a Python with torch: python3, or the one that SLATE_PYTHON names.
package main

import (
	"cmp"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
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

// Slate's speed and peak, over PyTorch's.
const speedTarget, memoryTarget = 1, 0.8

type bench struct {
	device, report        string
	rows, length, batches int
	dropout               float64
	mask, peer            bool
	plan                  peer.Plan
}

func main() {
	var b bench
	flag.StringVar(&b.device, "device", "cpu", "cpu or cuda")
	flag.IntVar(&b.rows, "batch", 0, "the rows of a batch, if not the device's usual number")
	flag.IntVar(&b.length, "length", 0, "the most tokens in a row, if not the device's usual number")
	flag.Float64Var(&b.dropout, "dropout", 0.1, "the rate, for activations and for attention's weights")
	flag.BoolVar(&b.mask, "mask", false, "hide the padding with AttentionMask, and not with KeyLengths")
	flag.BoolVar(&b.peer, "peer", true, "run PyTorch too")
	flag.IntVar(&b.plan.Rounds, "rounds", 5, "turns of each side")
	flag.StringVar(&b.report, "report", "", "a `file` for the report of one step on each batch")
	flag.Parse()
	if log.SetFlags(0); b.rows < 0 || b.length < 0 || b.length > positions || b.plan.Rounds < 1 {
		log.Fatalf("give at least one round, and sizes that are not negative, with a length of at most %d", positions)
	}
	var err error
	switch b.device {
	case "cpu":
		b.rows, b.length, b.batches, b.plan.Pause = cmp.Or(b.rows, 8), cmp.Or(b.length, 256), 1, 50*time.Millisecond
		err = tensor.Run(tensor.CPU(), b.measure)
	case "cuda":
		b.rows, b.length, b.batches, b.plan.Turn = cmp.Or(b.rows, 32), cmp.Or(b.length, positions), 4, time.Second/3
		var gpu tensor.Device
		if gpu, err = tensor.CUDA(0); err == nil {
			err = tensor.Run(gpu, b.measure, tensor.ComputeDType(dtype.BFloat16))
		}
	default:
		err = fmt.Errorf("there is no device %q: use cpu or cuda", b.device)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// drawLengths returns those of each batch's rows, spread evenly from an eighth of the most. A batch is padded to its longest row.
func (b *bench) drawLengths() [][]int {
	random, all := rand.New(rand.NewPCG(1, 2)), make([][]int, b.batches)
	for i := range all {
		for range b.rows {
			all[i] = append(all[i], b.length-random.IntN(b.length-b.length/8))
		}
	}
	return all
}

// padding returns the option that hides the ends of rows with these lengths.
func (b *bench) padding(s *tensor.Scope, lengths []int) tensor.AttentionOption {
	if !b.mask {
		return tensor.KeyLengths(lengths)
	}
	places := tensor.Arange(s, dtype.Int64, 0, float64(slices.Max(lengths)), 1)
	return tensor.AttentionMask(places.Lt(tensor.FromSlice(s, lengths, len(lengths), 1, 1, 1)))
}

func (b *bench) measure(s *tensor.Scope) error {
	g, lengths := tensor.NewGenerator(1), b.drawLengths()
	model := newEncoder(s, g, b.dropout)
	opt := optim.AdamW(nn.Params(model), 2e-5)
	var steps []func() error
	var losses []float64
	for _, rows := range lengths {
		tokens := tensor.RandInt(s, g, dtype.Int64, 0, vocabulary, b.rows, slices.Max(rows))
		labels, padding := tensor.RandInt(s, g, dtype.Int64, 0, classes, b.rows), b.padding(s, rows)
		steps = append(steps, func() error {
			defer opt.ZeroGrad()
			loss := tensor.CrossEntropy(model.forward(tokens, padding), labels)
			err := loss.Backward()
			if err == nil {
				err = opt.Step(s)
			}
			losses = append(losses, tensor.Item[float64](loss))
			return err
		})
	}
	epoch := func() (err error) {
		for i := 0; i < len(steps) && err == nil; i++ {
			err = s.Do(steps[i])
		}
		return err
	}
	fmt.Printf("BERT-base on %s, with dropout %v, in batches of %d rows of up to %d tokens\n", s.Device(), b.dropout, b.rows, b.length)
	timer := peer.Loop(epoch, s.Sync)
	first, err := timer(1)
	if err != nil {
		return err
	}
	s.ResetPeak()
	second, err := timer(1)
	peak := s.Stats().PeakBytes
	fmt.Printf("Slate: a step on each of %d batches took %.1f s, then %.1f ms; peak %d MiB; losses %.3f\n",
		b.batches, first.Seconds(), 1e3*second.Seconds(), peak>>20, losses)
	if err == nil && b.peer {
		err = b.compare(timer, lengths, peak)
	}
	if err == nil && b.report != "" {
		var report *explain.Report
		if report, err = explain.Record(s, epoch); err == nil {
			err = report.WriteFile(b.report)
		}
	}
	return err
}

func (b *bench) compare(ours peer.Timer, lengths [][]int, peak int64) (err error) {
	python, err := peer.Start(script)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, python.Close()) }()
	theirs := python.Case("training", b.device, lengths, b.dropout)
	var theirPeak int64
	var losses []float64
	if _, err = theirs(1); err == nil {
		theirPeak, err = python.Peak()
	}
	if err := errors.Join(err, python.Call(&losses, "losses")); err != nil {
		return err
	}
	fmt.Printf("PyTorch: peak %d MiB; losses %.3f\n%s\n", theirPeak>>20, losses, peer.Share(peak, theirPeak, memoryTarget))
	result, err := peer.Compare(ours, theirs, b.plan)
	if err == nil {
		peer.NewTable(os.Stdout, "PyTorch").Add(fmt.Sprintf("A training step on each of %d batches", b.batches), result, speedTarget)
	}
	return err
}
