// Command lean compares Slate's fine-tuning in little memory with Unsloth's, and with PEFT and Liger, on one card in one run.
//
//	bench/run lean [-data text] [peers] [long] [quality]
//
// With no part named it runs them all, but quality only with -data. SLATE_PYTHON names a Python with
// unsloth and liger-kernel. The peers start together, which takes them a minute, and then only one side computes at a time.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"slices"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/internal/units"
)

type bench struct {
	slate lm.Slate
	text  string
}

func main() {
	slate := flag.String("slate", "slate", "the slate command")
	text := flag.String("data", "", "a megabyte or more of real text, on which to compare the optimizers")
	flag.Parse()
	b := bench{slate: lm.Slate{Path: *slate}, text: *text}
	var errs []error
	for _, part := range []struct {
		name string
		run  func() error
	}{{"peers", b.peers}, {"long", b.long}, {"quality", b.quality}} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), part.name) {
			errs = append(errs, part.run())
		}
	}
	if err := errors.Join(errs...); err != nil {
		log.Fatal(err)
	}
}

// long takes one step on a sequence whose layers' inputs alone are over the budget.
func (b bench) long() error {
	const budget = 24 << 30
	w := lm.Work{Preset: large, Batch: 1, Seq: 100_000, Device: "cuda"}
	run, err := b.slate.Train(w.Args(1, "--lora", "16", "--quantize", "nf4", "--memory", fmt.Sprint(budget))...)
	if err != nil {
		return err
	}
	step := run.Last()
	fmt.Printf("\n%s, LoRA on 4-bit weights\n  a first step of %.1f s in %s (at most %s: %s), with %s on the host\n", w, step.MS/1e3,
		units.MeasuredBytes(step.PeakBytes), units.Bytes(budget), lm.Verdict(step.PeakBytes <= budget), units.MeasuredBytes(run.ResidentBytes))
	return nil
}

// quality compares the held-out losses of the two optimizers: from random weights, and then tuning AdamW's result at the usual low rate.
func (b bench) quality() error {
	if b.text == "" {
		return nil
	}
	return peer.InTempDir(func(dir string) error {
		trained := filepath.Join(dir, "adamw")
		fmt.Println("\nThe held-out loss of `smollm2-135m` after 300 steps of 16 × 256 tokens")
		for _, stage := range []struct {
			name  string
			flags []string
		}{
			{"from random weights", []string{"--preset", "smollm2-135m", "--lr", "3e-4"}},
			{"tuned further", []string{"--model", trained, "--seed", "1"}},
		} {
			var losses []float64
			for _, optimizer := range []string{"adamw", "adamw8bit"} {
				flags := append([]string{"--device", "cuda", "--seq", "256", "--held-out", "0.1", "--data", b.text, "--optimizer", optimizer}, stage.flags...)
				if optimizer == "adamw" && stage.flags[0] == "--preset" {
					flags = append(flags, "--out", trained, "--save-weights-only")
				}
				run, err := b.slate.Train(flags...)
				if err != nil {
					return err
				}
				losses = append(losses, run.Last().HeldOut)
			}
			ratio := losses[1] / losses[0]
			fmt.Printf("  %s: %.4f with adamw, %.4f with adamw8bit (at most 1%% more: %s)\n", stage.name, losses[0], losses[1], lm.Verdict(ratio <= 1.01))
		}
		return nil
	})
}
