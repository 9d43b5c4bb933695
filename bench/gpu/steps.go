package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/internal/units"
)

var (
	small = lm.Work{Preset: "smollm2-135m", Batch: 16, Seq: 1024, Device: "cuda"}
	large = lm.Work{Preset: "llama-3.2-1b", Batch: 4, Seq: 2048, Device: "cuda"}
)

const warmSteps, timedSteps = 5, 20

// startUp times the first step, with nothing cached and then with everything.
func (b bench) startUp() (err error) {
	cache, err := os.MkdirTemp("", "slate-cache")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(cache)) }()
	slate := b.slate.With("SLATE_CACHE="+cache, "CUDA_CACHE_DISABLE=1")
	fmt.Printf("\nThe first step of %s ends\n", small)
	for _, c := range []struct {
		cache  string
		target time.Duration
	}{{"an empty", 10 * time.Second}, {"a full", 3 * time.Second}} {
		run, err := slate.Train(small.Args(warmSteps)...)
		if err != nil {
			return err
		}
		fmt.Printf("  after %.2f s with %s cache (at most %v: %s)\n", run.FirstStep.Seconds(), c.cache, c.target, lm.Verdict(run.FirstStep <= c.target))
	}
	return nil
}

// trainer is a peer's process.
type trainer struct {
	*peer.Python
	step peer.Timer
}

func startTrainer(w lm.Work, mode string) (t trainer, err error) {
	if t.Python, err = peer.Start(lm.Script); err == nil {
		t.step, err = w.Step(t.Python, mode)
	}
	return t, err
}

// measure times the trainer's steps, five at a time so that its host can run ahead of the card.
func (t trainer) measure() (c cost, err error) {
	const together = 5
	if _, err = t.step(warmSteps); err == nil {
		err = t.Call(nil, "reset_peak")
	}
	for i := 0; i < timedSteps/together && err == nil; i++ {
		var took time.Duration
		took, err = t.step(together)
		c.times = append(c.times, took/together)
	}
	return c, errors.Join(err, t.Call(&c.bytes, "peak_bytes"))
}

// steps compares training steps. All the peers load at once, and the compiled ones compile
// at once; nothing is timed until that is over.
func (b bench) steps() (err error) {
	trainers := map[lm.Work]map[string]trainer{small: {}, large: {}}
	var compiling sync.WaitGroup
	var failures [2]error
	for i, w := range []lm.Work{small, large} {
		for _, mode := range modes {
			t, err := startTrainer(w, mode)
			if err != nil {
				return err
			}
			if trainers[w][mode] = t; mode == "compile" {
				compiling.Go(func() {
					var took time.Duration
					took, failures[i] = t.step(1)
					fmt.Printf("\ntorch.compile took %.0f s over its first step of %s\n", took.Seconds(), w)
				})
			}
		}
	}
	curves, err := newCurves(b.slate, b.text)
	defer func() { err = errors.Join(err, curves.close()) }()
	compiling.Wait()
	var versions string
	if err := errors.Join(err, failures[0], failures[1], trainers[small]["eager"].Call(&versions, "describe")); err != nil {
		return err
	}
	fmt.Printf("\n%s\n", versions)

	// Each peer of the large model ends once it is measured, since the card cannot hold them all.
	if err := b.compare(large, trainers[large], 1.05, 0.85, trainer.Close); err != nil {
		return err
	}
	if err := b.compare(small, trainers[small], 1.2, 0.72, func(trainer) error { return nil }); err != nil {
		return err
	}
	err = curves.follow(trainers[small])
	for _, t := range trainers[small] {
		err = errors.Join(err, t.Close())
	}
	return err
}

// compare measures each peer, calls done with it, and then measures Slate against the targets.
func (b bench) compare(w lm.Work, trainers map[string]trainer, speed, memory float64, done func(trainer) error) error {
	peers := map[string]cost{}
	for _, mode := range modes {
		c, err := trainers[mode].measure()
		if err = errors.Join(err, done(trainers[mode])); err != nil {
			return err
		}
		peers[mode] = c
	}
	run, err := b.slate.Train(w.Args(warmSteps + timedSteps)...)
	if err != nil {
		return err
	}
	last := run.Last()
	report("Step of "+w.String(), cost{run.Times(warmSteps), last.PeakBytes}, peers, speed, memory)
	reserved := float64(last.ReservedBytes) / float64(last.PeakBytes)
	fmt.Printf("  reserved %s for a peak of %s: %.3f (at most 1.1: %s)\n", units.MeasuredBytes(last.ReservedBytes), units.MeasuredBytes(last.PeakBytes), reserved, lm.Verdict(reserved <= 1.1))
	if run, err = b.slate.Train(w.Args(warmSteps+timedSteps, "--reuse=false")...); err == nil {
		fmt.Printf("  with --reuse=false: %s\n", cost{run.Times(warmSteps), run.Last().PeakBytes})
	}
	return err
}
