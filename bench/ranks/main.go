// Ranks compares two ranks of one core each with one such rank, in speed and in memory. It needs
// Linux, Open MPI and two idle cores.
//
//	bench/run ranks [-preset NAME] [-batch N] [-seq N] [-steps N]
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/slate/slate/internal/comm/mpi/mpitest"
	"github.com/slate/slate/internal/units"
)

var (
	slate  = flag.String("slate", "slate", "the slate command")
	preset = flag.String("preset", "smollm2-135m", "the model")
	batch  = flag.Int("batch", 4, "sequences in a step, over all ranks; an even number")
	seq    = flag.Int("seq", 512, "tokens in a sequence")
	steps  = flag.Int("steps", 3, "steps in each run, of which the first is not timed")
)

const target = 1.7

// step is a line of the command's log.
type step struct {
	MS    float64 `json:"ms"`
	Peak  int64   `json:"peak_bytes"`
	InUse int64   `json:"in_use_bytes"`
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() != 0 || *batch < 2 || *batch%2 != 0 || *steps < 2 {
		log.Fatal("give an even -batch, and at least 2 -steps")
	}
	if err := errors.Join(compareSpeed(), compareMemory()); err != nil {
		log.Fatal(err)
	}
}

// compareSpeed gives both jobs the same batches, so the two ranks each do half the work but all of the update.
func compareSpeed() error {
	var fastest [2]float64
	for i := range fastest {
		logged, err := train(i+1, *batch, *seq, *steps)
		if err != nil {
			return err
		}
		var times []float64
		for _, s := range logged[1:] {
			times = append(times, s.MS)
		}
		fastest[i] = slices.Min(times)
		fmt.Printf("%d of one core: a step of %s, %d × %d tokens, takes %.0f to %.0f ms\n", i+1, *preset, *batch, *seq, fastest[i], slices.Max(times))
	}
	fmt.Printf("speed of two ranks over one: %.2f (target: at least %v)\n", fastest[0]/fastest[1], target)
	return nil
}

// compareMemory gives each rank one short row, so that the gradients are nearly all that a step allocates.
func compareMemory() error {
	const shortRow = 8
	var during [2]int64
	for i := range during {
		logged, err := train(i+1, i+1, shortRow, 1)
		if err != nil {
			return err
		}
		during[i] = logged[0].Peak - logged[0].InUse
		fmt.Printf("%d of one core: a step's gradients and temporaries take %s on a rank\n", i+1, units.Bytes(during[i]))
	}
	fmt.Printf("that memory with two ranks over one: %.2f (a second copy of the gradients would make it about 2)\n", float64(during[1])/float64(during[0]))
	return nil
}

// train runs the command on ranks that are each bound to one core, and returns its log.
func train(ranks, batch, seq, steps int) ([]step, error) {
	dir, err := os.MkdirTemp("", "slate-ranks")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it holds one small file
	path := filepath.Join(dir, "log")
	cmd := mpitest.Loopback(context.Background(), ranks, "--use-hwthread-cpus", "--map-by", "core", "--bind-to", "hwthread",
		*slate, "train", "--device", "cpu", "--preset", *preset, "--log", path,
		"--batch", strconv.Itoa(batch), "--seq", strconv.Itoa(seq), "--steps", strconv.Itoa(steps))
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	logged, lines := make([]step, steps), json.NewDecoder(bytes.NewReader(text))
	for i := range logged {
		if err := lines.Decode(&logged[i]); err != nil {
			return nil, fmt.Errorf("reading step %d of the log: %w", i+1, err)
		}
	}
	return logged, nil
}
