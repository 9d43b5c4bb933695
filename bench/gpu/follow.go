package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/lm/tokenizer"
)

const (
	followedSteps = 300
	followedRate  = "3e-4"
	weightDecay   = 0.1
)

// betas are those of the command's AdamW.
var betas = []float64{0.9, 0.95}

// curves are the losses of each side on real text, from the same weights and batches.
type curves struct {
	dir    string // empty if no text was given
	rates  []float64
	losses map[string][]float64
}

// newCurves trains Slate, and leaves its first weights and its batches for the peers.
func newCurves(slate lm.Slate, text string) (c *curves, err error) {
	c = &curves{losses: map[string][]float64{}}
	if text == "" {
		return c, nil
	}
	if c.dir, err = os.MkdirTemp("", "slate-follow"); err != nil {
		return c, err
	}
	if _, err := slate.Train(small.Args(1, "--data", text, "--lr", "0", "--out", filepath.Join(c.dir, "first"))...); err != nil {
		return c, err
	}
	run, err := slate.Train(small.Args(followedSteps, "--data", text, "--lr", followedRate, "--weight-decay", fmt.Sprint(weightDecay))...)
	if err != nil {
		return c, err
	}
	for _, step := range run.Steps {
		c.rates, c.losses["slate"] = append(c.rates, step.LR), append(c.losses["slate"], step.Loss)
	}
	return c, saveBatches(filepath.Join(c.dir, "tokens"), text)
}

func saveBatches(path, text string) (err error) {
	corpus, err := data.Prepare(context.Background(), data.Path(text), tokenizer.Bytes(), data.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, corpus.Close()) }()
	batches, err := corpus.Batches(data.Plan{Batch: small.Batch, Seq: small.Seq})
	var tokens []int64
	for step := 0; step < followedSteps && err == nil; step++ {
		var dealt data.Step
		var batch data.Batch
		if dealt, err = batches.Train(step); err == nil {
			batch, err = dealt.Rows(0, small.Batch)
		}
		tokens = append(append(tokens, batch.Inputs...), batch.Targets...)
	}
	if err != nil {
		return err
	}
	encoded, err := binary.Append(nil, binary.LittleEndian, tokens)
	return errors.Join(err, os.WriteFile(path, encoded, 0o600))
}

func (c *curves) close() error { return os.RemoveAll(c.dir) }

// follow has the peers train as Slate did, and prints how far the losses part.
func (c *curves) follow(trainers map[string]trainer) error {
	if c.dir == "" {
		return nil
	}
	for _, mode := range []string{"eager", "compile"} {
		var losses []float64
		err := trainers[mode].Call(&losses, "follow", filepath.Join(c.dir, "first", "model.safetensors"),
			filepath.Join(c.dir, "tokens"), []int{small.Batch, small.Seq}, c.rates, betas, weightDecay)
		if err != nil {
			return err
		}
		c.losses[mode] = losses
	}
	c.report()
	return nil
}

func (c *curves) report() {
	fmt.Printf("\nThe loss over %d steps of %s\n", followedSteps, small)
	for _, name := range []string{"slate", "eager", "compile"} {
		fmt.Printf("  %-8s", name)
		for _, step := range []int{1, 2, 10, 30, 100, 200, followedSteps} {
			fmt.Printf("  %d: %.4f", step, c.losses[name][step-1])
		}
		fmt.Println()
	}
	for _, pair := range [][2]string{{"slate", "eager"}, {"slate", "compile"}, {"compile", "eager"}} {
		var mean, most float64
		for step, loss := range c.losses[pair[0]] {
			gap := math.Abs(loss - c.losses[pair[1]][step])
			mean, most = mean+gap/followedSteps, max(most, gap)
		}
		fmt.Printf("  %s against %s: the gap is %.4f on average, and %.4f at most\n", pair[0], pair[1], mean, most)
	}
}
