package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/units"
)

// inTurns runs each side once in each round, and adds the row.
func (b *bench) inTurns(name string, target float64, ours, theirs func() (time.Duration, error)) error {
	var result peer.Result
	for range b.rounds {
		our, err := ours()
		if err != nil {
			return err
		}
		their, err := theirs()
		if err != nil {
			return err
		}
		result.Ours, result.Theirs = append(result.Ours, our), append(result.Theirs, their)
	}
	b.table.Add(name, result, target)
	return nil
}

// withTrainer starts a process in which PyTorch trains eagerly, in that precision, and takes its first step.
func withTrainer(w lm.Work, d dtype.DType, env []string, use func(python *peer.Python, step peer.Timer) error) (err error) {
	python, err := peer.Start(lm.Script, env...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, python.Close()) }()
	step, err := w.Step(python, map[dtype.DType]string{dtype.Float32: "eager", dtype.BFloat16: "autocast"}[d])
	if err == nil {
		_, err = step(1)
	}
	if err != nil {
		return err
	}
	return use(python, step)
}

// tiny times the whole default command, from its start to its exit, against PyTorch's loop alone.
func (b *bench) tiny() error {
	const steps = 300
	w := lm.Work{Preset: "tiny", Batch: 16, Seq: 128, Device: "cpu", Clip: 1}
	return withTrainer(w, dtype.Float32, nil, func(_ *peer.Python, step peer.Timer) error {
		ours := func() (time.Duration, error) {
			run, err := b.slate.Train("--device", "cpu")
			if err != nil {
				return 0, err
			}
			return run.Wall, nil
		}
		return b.inTurns("The default `tiny` run", 1.3, ours, func() (time.Duration, error) { return step(steps) })
	})
}

func (b *bench) step() error { return b.compareSteps("", 1.2, dtype.Float32, nil) }

func (b *bench) stepInBFloat16() error {
	return b.compareSteps(", bfloat16 against autocast", 1, dtype.BFloat16, nil)
}

func (b *bench) stepOnAVX2() error {
	return b.compareSteps(", AVX2", 1, dtype.Float32, []string{"SLATE_CPU=avx2", "ATEN_CPU_CAPABILITY=avx2", "MKL_ENABLE_INSTRUCTIONS=AVX2", "ONEDNN_MAX_CPU_ISA=AVX2"})
}

// compareSteps times steps after the first, which also allocates the optimizer's state.
func (b *bench) compareSteps(suffix string, target float64, d dtype.DType, env []string) error {
	w := lm.Work{Preset: "smollm2-135m", Batch: 4, Seq: 512, Device: "cpu"}
	return withTrainer(w, d, env, func(python *peer.Python, step peer.Timer) error {
		var ourBytes, theirBytes int64
		ours := func() (time.Duration, error) {
			run, err := b.slate.With(env...).Train(w.Args(3, "--precision", d.String())...)
			if err != nil {
				return 0, err
			}
			ourBytes = max(ourBytes, run.ResidentBytes)
			return peer.Median(run.Times(1)), nil
		}
		theirs := func() (time.Duration, error) {
			took, err := step(2)
			return took / 2, err
		}
		if err := b.inTurns("Step of "+w.String()+suffix, target, ours, theirs); err != nil || suffix != "" {
			return err
		}
		err := python.Call(&theirBytes, "peak_bytes")
		ratio := float64(ourBytes) / float64(theirBytes)
		b.notes = append(b.notes, fmt.Sprintf("That step's peak resident memory is %s against %s: %.2f (at most 0.55: %s).",
			units.MeasuredBytes(ourBytes), units.MeasuredBytes(theirBytes), ratio, lm.Verdict(ratio <= 0.55)))
		return err
	})
}

// generate times greedy decoding, leaving out the loading and the prompt on both sides.
func (b *bench) generate() (err error) {
	const prompt, tokens = "Once upon a time, in a village by the sea, there lived", 100
	client := hub.FromEnv()
	folder, err := client.Resolve(context.Background(), b.model)
	if err != nil {
		return err
	}
	python, err := peer.Start(lm.Script)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, python.Close()) }()
	ours := func() (time.Duration, error) { return b.decode(folder, prompt, tokens) }
	theirs := func() (time.Duration, error) {
		var rate float64
		err := python.Call(&rate, "generate", folder, prompt, tokens)
		return time.Duration(float64(time.Second) / rate), err
	}
	return b.inTurns("A token of `slate generate`, 135M, one sequence", 1.5, ours, theirs)
}

// decode returns the time of one token, from the first one that the command prints to the last.
func (b *bench) decode(folder, prompt string, tokens int) (time.Duration, error) {
	tok, err := tokenizer.Load(folder)
	if err != nil {
		return 0, err
	}
	cmd := b.slate.Command("generate", "--model", folder, "--device", "cpu", "--temperature", "0", "--prompt", prompt, "--tokens", strconv.Itoa(tokens))
	var out stopwatch
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
	if err := cmd.Run(); err != nil {
		return 0, err
	}
	ids, err := tok.Append(nil, strings.TrimSuffix(out.text.String(), "\n"))
	return out.last.Sub(out.first) / time.Duration(max(min(len(ids), tokens)-1, 1)), err
}

// stopwatch notes when text arrives.
type stopwatch struct {
	text        strings.Builder
	first, last time.Time
}

func (s *stopwatch) Write(text []byte) (int, error) {
	if s.last = time.Now(); s.first.IsZero() {
		s.first = s.last
	}
	return s.text.Write(text)
}
