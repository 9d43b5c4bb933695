package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

//go:embed loss.py
var lossScript string

const (
	rows, classes, width = 8192, 128256, 2048
	warmLosses, repeats  = 3, 43 // at its limit of power, a card's clock swings over about ten repeats
)

// loss enters the peers of the cross-entropy with its backward, and with an output layer unless width is 0. It returns
// the function that compares them with Slate. Memory is what each side needs beyond its operands.
func (b bench) loss(f *field, width int) func() error {
	// For so few launches, CUDA graphs would only add copies of the operands.
	modes := slices.Clone(b.modes)
	if i := slices.Index(modes, "graphs"); i >= 0 {
		modes[i] = "compile"
	}
	slices.Sort(modes)
	peers := f.enter(lossScript, slices.Compact(modes), func(e *entrant) error { return e.Call(nil, "measure", e.mode, rows, classes, width, 1) })
	_, warmErr := ourLoss(width) // Slate compiles meanwhile too
	return func() error {
		if warmErr != nil {
			return warmErr
		}
		theirs, ours := func(e *entrant) (cost, error) { return theirLoss(e, width) }, func() (cost, error) { return ourLoss(width) }
		if width > 0 {
			_, err := compare(fmt.Sprintf("The same with the output layer, width %d", width), peers, theirs, ours, targets{1.05, 1})
			return err
		}
		c, err := compare(fmt.Sprintf("Cross-entropy with its backward, %d × %d, bfloat16, donated logits", rows, classes), peers, theirs, ours, targets{1.2, 0})
		if err == nil {
			fmt.Printf("  %d bytes beyond the logits (nothing of their size: %s)\n", c.bytes, lm.Verdict(c.bytes < 2*rows*classes/100))
		}
		return err
	}
}

func theirLoss(e *entrant, width int) (cost, error) {
	var reply struct {
		Seconds []float64
		Bytes   int64
	}
	if err := e.Call(&reply, "measure", e.mode, rows, classes, width, repeats); err != nil {
		return cost{}, err
	}
	c := cost{bytes: reply.Bytes}
	for _, seconds := range reply.Seconds[warmLosses:] {
		c.times = append(c.times, time.Duration(seconds*float64(time.Second)))
	}
	return c, nil
}

func ourLoss(width int) (c cost, err error) {
	gpu, err := tensor.CUDA(0)
	if err != nil {
		return c, err
	}
	defer gpu.Trim()
	err = tensor.Run(gpu, func(s *tensor.Scope) error {
		g := tensor.NewGenerator(1)
		target := tensor.RandInt(s, g, dtype.Int64, 0, classes, rows)
		// Nothing else is made, whose freeing would hide some of what the loss needs.
		x := tensor.Randn(s, g, dtype.BFloat16, rows, cmp.Or(width, classes)).RequireGrad()
		var weight *tensor.Tensor
		if width > 0 {
			weight = tensor.Randn(s, g, dtype.BFloat16, classes, width).DivScalarInPlace(math.Sqrt(float64(width))).RequireGrad()
		}
		once := func() error {
			defer x.ZeroGrad()
			input := x.Clone()
			loss := func() *tensor.Tensor { return tensor.CrossEntropy(input.Donate(), target) }
			if weight != nil {
				defer weight.ZeroGrad()
				loss = func() *tensor.Tensor { return tensor.LinearCrossEntropy(input, weight, nil, target) }
			}
			// A peak that grows has Slate look for lost handles, as it does in no steady step. So it is reset only while warming up.
			if len(c.times) < warmLosses {
				s.ResetPeak()
			}
			before := s.Stats().InUseBytes
			took, err := peer.Loop(func() error {
				value := loss()
				return errors.Join(value.Backward(), peer.Finish(value))
			}, s.Sync)(1)
			c.times, c.bytes = append(c.times, took), s.Stats().PeakBytes-before
			return err
		}
		for range repeats {
			if err := s.Do(once); err != nil {
				return err
			}
		}
		c.times = c.times[warmLosses:]
		return nil
	})
	return c, err
}
