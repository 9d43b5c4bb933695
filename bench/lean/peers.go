package main

import (
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/units"
)

//go:embed peer.py
var script string

const (
	small, large          = "llama-3.2-1b", "llama-3.1-8b"
	batch, seq            = 4, 2048
	warmSteps, timedSteps = 3, 6
	leanerShare           = 0.85
)

// A match is one piece of work, for Slate and for a peer.
type match struct {
	preset, library string
	rank            int // 0 trains all the weights, with 8-bit AdamW
	quantized       bool
	budgeted        bool // Slate gets the peer's peak as --memory
	// The speeds to reach at the peer's peak, and at leanerShare of it.
	speedTarget, leanerTarget float64

	python *peer.Python
	theirs cost
}

// cost is what one side took over a step.
type cost struct {
	time         time.Duration
	device, host int64
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f ms, %s, and %s on the host", 1e3*c.time.Seconds(), units.MeasuredBytes(c.device), units.MeasuredBytes(c.host))
}

func (b bench) peers() error {
	matches := []*match{
		{preset: small, library: "unsloth", rank: 16, budgeted: true, speedTarget: 1.5, leanerTarget: 2},
		{preset: small, library: "unsloth", budgeted: true, speedTarget: 1.2, leanerTarget: 1.4},
		{preset: large, library: "unsloth", rank: 16, quantized: true, budgeted: true, speedTarget: 1.15, leanerTarget: 1.5},
		{preset: small, library: "peft", rank: 16, speedTarget: 1.4},
	}
	errs := []error{peer.InTempDir(func(dir string) error { return measurePeers(dir, matches) })}
	for _, share := range []float64{1, leanerShare} {
		for _, m := range matches {
			if m.theirs.time > 0 && (m.budgeted || share == 1) {
				errs = append(errs, b.compare(m, share))
			}
		}
	}
	return errors.Join(errs...)
}

// measurePeers gives each match its peer's cost, unless that peer fails.
func measurePeers(dir string, matches []*match) error {
	errs := make([]error, len(matches))
	var starting sync.WaitGroup
	for i, m := range matches {
		starting.Go(func() { errs[i] = m.start(filepath.Join(dir, fmt.Sprint("model", i))) })
	}
	starting.Wait()
	for i, m := range matches {
		if errs[i] == nil {
			errs[i] = m.measure()
		}
		if errs[i] != nil {
			log.Print(errs[i]) // the other matches go on
		}
	}
	var closing sync.WaitGroup
	for i, m := range matches {
		if m.python != nil {
			closing.Go(func() { errs[i] = errors.Join(errs[i], m.python.Close()) })
		}
	}
	closing.Wait()
	return errors.Join(errs...)
}

// start has the peer make a model in a new folder, load it, and take its first steps.
func (m *match) start(folder string) error {
	c, err := arch.Preset(m.preset)
	if err != nil {
		return err
	}
	shapes := map[string][]int{}
	for _, w := range arch.Weights(c) {
		shapes[w.Name] = w.Shape
	}
	if err := errors.Join(os.Mkdir(folder, 0o777), c.Save(folder, dtype.BFloat16)); err != nil {
		return err
	}
	m.python, err = peer.Start(script, "UNSLOTH_DISABLE_STATISTICS=1", "HF_HUB_OFFLINE=1", "UNSLOTH_COMPILE_LOCATION="+folder+"-compiled")
	if err != nil {
		return err
	}
	return m.python.Call(nil, "prepare", m.library, folder, shapes, batch, seq, m.rank, m.quantized)
}

func (m *match) measure() error {
	step := m.python.Case("step")
	var times []time.Duration
	for range timedSteps / 2 {
		took, err := step(2) // so that its host can run ahead of the card
		if err != nil {
			return err
		}
		times = append(times, took/2)
	}
	var bytes [2]int64
	err := m.python.Call(&bytes, "peak_bytes")
	if err == nil {
		m.theirs = cost{peer.Median(times), bytes[0], bytes[1]}
		fmt.Printf("%s on `%s`, %v: %s\n", m.library, m.preset, m.flags(), m.theirs)
	}
	return err
}

func (m *match) flags() (flags []string) {
	if flags = []string{"--optimizer", "adamw8bit"}; m.rank > 0 {
		flags = []string{"--lora", fmt.Sprint(m.rank)}
	}
	if m.quantized {
		flags = append(flags, "--quantize", "nf4")
	}
	return flags
}

// compare runs Slate's side. Its budget, if it has one, is a share of the peer's peak.
func (b bench) compare(m *match, share float64) error {
	w, flags := lm.Work{Preset: m.preset, Batch: batch, Seq: seq, Device: "cuda"}, m.flags()
	if m.budgeted {
		flags = append(flags, "--memory", fmt.Sprint(int64(share*float64(m.theirs.device))))
	}
	run, err := b.slate.Train(w.Args(warmSteps+timedSteps, flags...)...)
	if err != nil && share < 1 && strings.Contains(err.Error(), "out of memory") {
		fmt.Printf("\n%s, %v\n  does not fit (%s)\n", w, flags, lm.Verdict(false))
		return nil
	}
	if err != nil {
		return err
	}
	ours := cost{peer.Median(run.Times(warmSteps)), run.Last().PeakBytes, run.ResidentBytes}
	speed, memory := float64(m.theirs.time)/float64(ours.time), float64(ours.device)/float64(m.theirs.device)
	fmt.Printf("\n%s, %v\n  %-8s %s\n  %-8s %s\n", w, flags, "slate", ours, m.library, m.theirs)
	target := m.speedTarget
	if share < 1 {
		target = m.leanerTarget
	}
	fmt.Printf("  speed %.2f (at least %.2f: %s), memory %.2f (at most %v: %s)\n", speed, target, lm.Verdict(speed >= target), memory, share, lm.Verdict(memory <= share))
	return nil
}
