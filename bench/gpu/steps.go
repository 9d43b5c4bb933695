package main

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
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

type side struct {
	work lm.Work
	mode string
}

// steps compares training steps. All the peers load at once, and the compiled ones compile
// at once; nothing is timed until that is over.
func (b bench) steps() (err error) {
	trainers := map[side]trainer{}
	var compiling sync.WaitGroup
	var failures [2]error
	for i, w := range []lm.Work{small, large} {
		for _, mode := range modes {
			t, err := startTrainer(w, mode)
			if err != nil {
				return err
			}
			if trainers[side{w, mode}] = t; mode == "compile" {
				compiling.Go(func() { _, failures[i] = t.step(1) })
			}
		}
	}
	curves, err := newCurves(b.slate, b.text)
	defer func() { err = errors.Join(err, curves.close()) }()
	compiling.Wait()
	var versions string
	if err := errors.Join(err, failures[0], failures[1], trainers[side{small, "eager"}].Call(&versions, "describe")); err != nil {
		return err
	}
	fmt.Printf("\n%s\n", versions)

	// The compiled ones go first, to give their memory back.
	costs := map[lm.Work]map[string]cost{small: {}, large: {}}
	for _, s := range []side{{large, "compile"}, {small, "compile"}, {small, "eager"}, {small, "liger"}, {large, "eager"}, {large, "liger"}} {
		t := trainers[s]
		if costs[s.work][s.mode], err = t.measure(); err == nil && s.work == small && s.mode != "liger" {
			err = curves.follow(s.mode, t)
		}
		if err = errors.Join(err, t.Close()); err != nil {
			return err
		}
	}
	if err := b.ours(small, costs[small], 1.2, 0.72); err != nil {
		return err
	}
	if err := b.ours(large, costs[large], 1.05, 0.85); err != nil {
		return err
	}
	curves.report()
	return nil
}

func (b bench) ours(w lm.Work, peers map[string]cost, speed, memory float64) error {
	run, err := b.slate.Train(w.Args(warmSteps + timedSteps)...)
	if err != nil {
		return err
	}
	last := run.Last()
	report("Step of "+w.String(), cost{run.Times(warmSteps), last.PeakBytes}, peers, speed, memory)
	reserved := float64(last.ReservedBytes) / float64(last.PeakBytes)
	fmt.Printf("  reserved %s for a peak of %s: %.3f (at most 1.1: %s)\n", lm.GiB(last.ReservedBytes), lm.GiB(last.PeakBytes), reserved, lm.Verdict(reserved <= 1.1))
	if run, err = b.slate.Train(w.Args(warmSteps+timedSteps, "--reuse=false")...); err == nil {
		fmt.Printf("  with --reuse=false: %s\n", cost{run.Times(warmSteps), run.Last().PeakBytes})
	}
	return err
}
