package main

import (
	"fmt"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// job is a program that is ready to run.
type job struct {
	params []*tensor.Param
	loss   func() *tensor.Tensor
	train  bool             // it has a backward
	opt    *optim.Optimizer // and an update, unless this is nil
}

type builder func(s *tensor.Scope, g *tensor.Generator) job

// trial is a job in a root scope of its own, which has seen no other.
type trial struct {
	job
	s      *tensor.Scope
	start  int64 // the bytes in use before the first step
	losses []float64
}

func (b *bench) try(build builder, options []tensor.Option, use func(*trial) error) error {
	return tensor.Run(b.device, func(s *tensor.Scope) error {
		t := &trial{s: s, job: build(s, tensor.NewGenerator(1))}
		defer t.release()
		s.ResetPeak()
		t.start = s.Stats().InUseBytes
		return use(t)
	}, options...)
}

func (j job) release() {
	if j.opt != nil {
		j.opt.Release()
	}
	for _, p := range j.params {
		p.Release()
	}
}

func (j job) zeroGrad() {
	for _, p := range j.params {
		p.ZeroGrad()
	}
}

// step is one frame, and ends in a read of the loss.
func (t *trial) step() error {
	return t.s.Do(func() (err error) {
		if !t.train {
			t.s.NoGrad(func() { t.read(t.loss()) })
			return nil
		}
		defer t.zeroGrad()
		loss := t.loss()
		if err = loss.Backward(); err == nil && t.opt != nil {
			err = t.opt.Step(t.s)
		}
		t.read(loss)
		return err
	})
}

func (t *trial) read(loss *tensor.Tensor) { t.losses = append(t.losses, tensor.Item[float64](loss)) }

func (t *trial) time(steps int) (time.Duration, error) { return peer.Loop(t.step, t.s.Sync)(steps) }

// warmSteps are taken by each side before it is timed. The losses that are shown are theirs.
const warmSteps = 4

func (t *trial) warm() error {
	_, err := t.time(warmSteps)
	return err
}

// halfBudget leaves room for half of what the peak adds to the bytes that are in use between steps.
func (t *trial) halfBudget() int64 {
	stats := t.s.Stats()
	return (stats.InUseBytes + stats.PeakBytes) / 2
}

// course shows the first and the last loss of the warm steps. Slate and PyTorch draw different weights, from the same distributions.
func course(losses []float64) string {
	return fmt.Sprintf("%.5g to %.5g", losses[0], losses[warmSteps-1])
}
