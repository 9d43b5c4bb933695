package main

import (
	"fmt"
	"os"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/internal/cuda"
)

const stepName = "tiles: step"

// timeStep runs `slate train` without cuDNN and then with it. The first may take 1.4 times as long.
func timeStep(slate lm.Slate, shrink int) error {
	const warm, steps = 5, 25
	w := lm.Work{Preset: "smollm2-135m", Batch: max(16/shrink, 1), Seq: 1024, Device: "cuda"}
	without, err := slate.With(cuda.CUDNNVariable + "=0").Train(w.Args(steps)...)
	if err != nil {
		return err
	}
	with, err := slate.With(cuda.CUDNNVariable + "=1").Train(w.Args(steps)...)
	if err != nil {
		return err
	}
	fmt.Println()
	peer.NewTable(os.Stdout, "With cuDNN").Add(fmt.Sprint(stepName, " of ", w), peer.Result{Ours: without.Times(warm), Theirs: with.Times(warm)}, 1/1.4)
	fmt.Printf("\nThe last loss is %.4f without cuDNN, and %.4f with it.\n", without.Last().Loss, with.Last().Loss)
	return nil
}
