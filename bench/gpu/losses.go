package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"math"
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
	warmLosses, repeats  = 3, 13
)

// losses compares the cross-entropy with its backward, alone and with the output layer.
// Memory is what each side needs beyond its operands.
func losses() (err error) {
	python, err := peer.Start(lossScript)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, python.Close()) }()
	for _, width := range []int{0, width} {
		peers := map[string]cost{}
		for _, mode := range modes {
			if peers[mode], err = theirLoss(python, mode, width); err != nil {
				return err
			}
		}
		ours, err := ourLoss(width)
		if err != nil {
			return err
		}
		if width > 0 {
			report(fmt.Sprintf("The same with the output layer, width %d", width), ours, peers, 0.87, 1)
			continue
		}
		report(fmt.Sprintf("Cross-entropy with its backward, %d × %d, bfloat16, donated logits", rows, classes), ours, peers, 1.2, 0)
		fmt.Printf("  %d bytes beyond the logits (nothing of their size: %s)\n", ours.bytes, lm.Verdict(ours.bytes < 2*rows*classes/100))
	}
	return nil
}

func theirLoss(python *peer.Python, mode string, width int) (cost, error) {
	var reply struct {
		Seconds []float64
		Bytes   int64
	}
	if err := python.Call(&reply, "measure", mode, rows, classes, width, repeats); err != nil {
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
			s.ResetPeak()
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
