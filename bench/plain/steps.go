package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/slate/slate/bench/internal/peer"
)

// first times the transformer's first step in a new process, with nothing cached and then with everything.
func (b *bench) first() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return peer.InTempDir(func(cache string) error {
		for _, c := range []struct {
			cache string
			most  time.Duration
		}{{"an empty", 10 * time.Second}, {"a full", 2 * time.Second}} {
			cmd := exec.Command(self, "-once", "-device", b.deviceName, "-size", b.size.String())
			cmd.Env, cmd.Stderr = append(os.Environ(), "SLATE_CACHE="+cache, "CUDA_CACHE_DISABLE=1"), os.Stderr
			start := time.Now()
			printed, err := cmd.Output()
			if err != nil {
				return err
			}
			whole := time.Since(start)
			var step time.Duration
			if _, err := fmt.Sscan(string(printed), &step); err != nil {
				return err
			}
			l := line{work: "First step, with " + c.cache + " cache", ours: seconds(step), note: "the whole process takes " + seconds(whole)}
			if !b.device.IsCPU() {
				l.target = verdict("at most "+c.most.String(), step <= c.most)
			}
			l.print()
		}
		return nil
	})
}

func (b *bench) once() error {
	return b.transformer(styles[0], 0, func(t *trial) error {
		took, err := t.time(1)
		fmt.Println(took.Nanoseconds())
		return err
	})
}

// outcome is what PyTorch reports of its warm steps.
type outcome struct {
	Bytes  int64
	Losses []float64
}

// step compares the transformer with each mode of PyTorch. A target that is met for each is met for the fastest.
func (b *bench) step() error {
	if !b.peer {
		return b.eachStyle(b.stepAlone)
	}
	modes, speed := []string{"graphs"}, target{least: 1}
	if b.device.IsCPU() {
		modes, speed = []string{"eager", "compile"}, target{least: 1.5}
	}
	for _, mode := range modes {
		if err := withPython(func(python *peer.Python) error { return b.stepBeside(python, mode, speed) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) eachStyle(use func(style, *trial) error) error {
	for _, st := range styles {
		err := b.transformer(st, 0, func(t *trial) error {
			if err := t.warm(); err != nil {
				return err
			}
			return use(st, t)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) stepAlone(st style, t *trial) error {
	times := make([]time.Duration, 2*b.plan.Rounds)
	for i := range times {
		var err error
		if times[i], err = t.time(1); err != nil {
			return err
		}
	}
	line{work: "Step, " + st.name, ours: ms(peer.Median(times)), note: "loss " + course(t.losses)}.print()
	line{work: "Its peak", ours: mib(t.s.Stats().PeakBytes), note: t.perStep()}.print()
	return nil
}

func (b *bench) stepBeside(python *peer.Python, mode string, speed target) error {
	var version string
	var theirs outcome
	timer := python.Case("transformer", b.deviceName, mode, b.size.list())
	first, err := timer(1)
	if err == nil {
		_, err = timer(warmSteps - 1)
	}
	if err == nil {
		err = python.Call(&theirs, "transformer_outcome")
	}
	if err == nil {
		err = python.Call(&version, "version")
	}
	if err != nil {
		return err
	}
	line{work: fmt.Sprintf("First step of PyTorch %s (%s)", version, mode), beside: seconds(first), note: "with an empty cache"}.print()
	return b.eachStyle(func(st style, t *trial) error {
		result, err := peer.Compare(t.time, timer, b.plan)
		if err != nil {
			return err
		}
		speedLine(fmt.Sprintf("Speed of a step, %s, beside PyTorch (%s)", st.name, mode), result, speed).
			noting("loss " + course(t.losses) + ", beside " + course(theirs.Losses)).print()
		peak := line{work: "Its peak", ours: mib(t.s.Stats().PeakBytes)}
		if theirs.Bytes > 0 {
			peak = memoryLine(peak.work, t.s.Stats().PeakBytes, theirs.Bytes, target{most: 0.8})
		}
		peak.noting(t.perStep()).print()
		return nil
	})
}

// budget takes turns between the transformer with no budget and under one of half its saved activations.
func (b *bench) budget() error {
	return b.eachStyle(func(st style, free *trial) error {
		budget := free.halfBudget()
		return b.transformer(st, budget, func(bound *trial) error {
			if err := bound.warm(); err != nil {
				stats := free.s.Stats()
				return fmt.Errorf("with no budget it holds %s and peaks at %s; with one: %w", mib(stats.InUseBytes), mib(stats.PeakBytes), err)
			}
			result, err := peer.Compare(bound.time, free.time, b.plan)
			if err != nil {
				return err
			}
			slowdownLine("Time of a step under a budget, "+st.name+", beside none", result, target{most: 1.25}).
				noting("loss " + course(bound.losses) + ", beside " + course(free.losses)).print()
			memoryLine("Its peak, beside the budget", bound.s.Stats().PeakBytes, budget, target{most: 1}).noting(bound.perStep()).print()
			return nil
		})
	})
}

func (t *trial) perStep() string {
	stats, steps := t.s.Stats(), int64(len(t.losses))
	return fmt.Sprintf("a step has %d stretches, fuses %d ops, recomputes %s and moves %s",
		stats.Stretches/steps, stats.FusedOps/steps, mib(stats.RecomputedBytes/steps), mib(stats.OffloadedBytes/steps))
}
