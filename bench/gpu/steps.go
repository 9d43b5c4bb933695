package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/units"
)

var (
	short = lm.Work{Preset: "smollm2-135m", Batch: 1, Seq: 256, Device: "cuda"}
	small = lm.Work{Preset: "smollm2-135m", Batch: 16, Seq: 1024, Device: "cuda"}
	large = lm.Work{Preset: "llama-3.2-1b", Batch: 4, Seq: 2048, Device: "cuda"}
)

type stepRow struct {
	part string
	lm.Work
	targets
	mostBytes int64 // at Slate's peak, whatever the peers need
	// The shorter a step, the more a busy host shows in it. So a run times more of them, and runs with and without clipping take more turns.
	timedSteps, turns int
}

var stepRows = []stepRow{
	{"short", short, targets{1.5, 0}, 2014 << 20, 200, 7},
	{"small", small, targets{1.55, 0.72}, 7764 << 20, 100, 1},
	{"large", large, targets{1.3, 0.85}, 24517 << 20, 60, 1},
}

const (
	warmSteps = 10
	together  = 20 // steps make one time, since a card at its limit of power runs some much slower than others
	// defaultClip is the command's, and mostClipping what it may multiply a step's time by.
	defaultClip, mostClipping = 1, 1.03
)

// startUp times the first step, with nothing in the folder cache and then with everything.
func (b bench) startUp(cache string) error {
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

// step enters the peers of a training step, and returns the function that compares them with Slate.
func (b bench) step(f *field, row stepRow) func() error {
	peers := f.enter(lm.Script, b.modes, row.firstStep)
	return func() error {
		if row.Work != small || !b.has("curves") || b.text == "" {
			return b.compareSteps(row, peers, row.measure)
		}
		return b.withCurves(func(c *curves) error {
			return b.compareSteps(row, peers, func(e *entrant) (cost, error) {
				took, err := row.measure(e)
				if err == nil && e.mode != "liger" {
					err = c.follow(e)
				}
				return took, err
			})
		})
	}
}

func (row stepRow) firstStep(e *entrant) (err error) {
	if e.timer, err = row.Step(e.Python, e.mode); err == nil {
		_, err = e.timer(1)
	}
	return err
}

// measure times a peer's steps. The peak is from the second step on, in which CUDA graphs get their memory.
func (row stepRow) measure(e *entrant) (c cost, err error) {
	if e.timer == nil {
		err = row.firstStep(e)
	}
	if err == nil {
		err = e.Call(nil, "reset_peak")
	}
	if err == nil {
		_, err = e.timer(warmSteps - 1)
	}
	for i := 0; i < row.timedSteps/together && err == nil; i++ {
		var took time.Duration
		took, err = e.timer(together)
		c.times = append(c.times, took/together)
	}
	return c, errors.Join(err, e.Call(&c.bytes, "peak_bytes"))
}

func (b bench) compareSteps(row stepRow, peers []*entrant, theirs func(*entrant) (cost, error)) error {
	var last lm.Step
	train := func(w lm.Work, more ...string) (cost, error) {
		run, err := b.slate.Train(w.Args(warmSteps+row.timedSteps, more...)...)
		if err != nil {
			return cost{}, err
		}
		last = run.Last()
		c := cost{bytes: last.PeakBytes}
		for times := range slices.Chunk(run.Times(warmSteps), together) {
			c.times = append(c.times, collect.Sum(times, func(d time.Duration) time.Duration { return d })/together)
		}
		return c, nil
	}
	plain, failed := compare("Step of "+row.String(), peers, theirs, func() (cost, error) { return train(row.Work) }, row.targets)
	if plain.times == nil {
		return failed
	}
	reserved := float64(last.ReservedBytes) / float64(last.PeakBytes)
	fmt.Printf("  peak: %.1f MiB (at most %d: %s)\n", float64(last.PeakBytes)/(1<<20), row.mostBytes>>20, lm.Verdict(last.PeakBytes <= row.mostBytes))
	fmt.Printf("  reserved: %s, %.3f of that (at most 1.1: %s)\n", units.MeasuredBytes(last.ReservedBytes), reserved, lm.Verdict(reserved <= 1.1))
	if b.has("clipping") {
		if err := row.compareClipping(plain, train); err != nil {
			return errors.Join(failed, err)
		}
	}
	if b.has("reuse") {
		c, err := train(row.Work, "--reuse=false")
		if err != nil {
			return errors.Join(failed, err)
		}
		fmt.Printf("  with --reuse=false: %s\n", c)
	}
	return failed
}

// compareClipping times steps with the default clipping, in turns with more like plain. A busy host slows
// some turns and not others, so it also compares the fastest stretch of each side, which is the card's own time.
func (row stepRow) compareClipping(plain cost, train func(lm.Work, ...string) (cost, error)) error {
	clipped := row.Work
	clipped.Clip = defaultClip
	var with cost
	var ratios []float64
	for without := plain; len(ratios) < row.turns; {
		c, err := train(clipped)
		if err == nil && row.turns > 1 {
			without, err = train(row.Work)
			plain.times = slices.Concat(plain.times, without.times)
		}
		if err != nil {
			return err
		}
		with, ratios = cost{append(with.times, c.times...), c.bytes}, append(ratios, float64(c.time())/float64(without.time()))
	}
	ratio, atBest := peer.Median(ratios), float64(slices.Min(with.times))/float64(slices.Min(plain.times))
	fmt.Printf("  with the default clipping: %s, %.3f of the time, and %.3f at the best of each (at most %.2f: %s); each turn: %.3f\n",
		with, ratio, atBest, mostClipping, lm.Verdict(max(ratio, atBest) <= mostClipping), ratios)
	return nil
}
