// Command gpu compares Slate with PyTorch on one card, in one run: eager, under torch.compile
// with and without CUDA graphs, and with Liger.
//
//	bench/run gpu [-data text] [-peers graphs,liger] [-after file] [part...]
//
// The parts are start, the steps short, small and large, and losses. Clipping and reuse add to each of those
// steps, and curves, which needs -data, to small. With no part named it runs them all.
//
// SLATE_PYTHON names a Python with torch, transformers and liger-kernel. The peers all load and compile at once, and
// wait with nothing but their operands on the card. Then only one side computes at a time.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/internal/units"
)

var (
	// Graphs is torch.compile with mode="reduce-overhead".
	allModes = []string{"graphs", "compile", "liger", "eager"}
	allParts = []string{"start", "short", "small", "large", "losses", "clipping", "reuse", "curves"}
)

type bench struct {
	slate        lm.Slate
	text, after  string
	modes, parts []string
}

func main() {
	var b bench
	flag.StringVar(&b.slate.Path, "slate", "slate", "the slate command")
	flag.StringVar(&b.text, "data", "", "real text on which to compare the losses")
	flag.StringVar(&b.after, "after", "", "a file to wait for before anything is timed, while the peers compile")
	modes := flag.String("peers", strings.Join(allModes, ","), "those to compare with")
	flag.Parse()
	if b.modes, b.parts = strings.Split(*modes, ","), flag.Args(); len(b.parts) == 0 {
		b.parts = allParts
	}
	if err := errors.Join(among(b.modes, allModes), among(b.parts, allParts)); err != nil {
		log.Fatal(err)
	}
	if err := b.run(); err != nil {
		log.Fatal(err)
	}
}

func among(names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%q is none of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (b bench) has(part string) bool { return slices.Contains(b.parts, part) }

// run goes on after a row that fails, since the others have paid for their compilation.
func (b bench) run() error {
	return peer.InTempDir(func(dir string) error {
		field := &field{dir: dir}
		var rows []func() error
		for _, row := range stepRows {
			if b.has(row.part) {
				rows = append(rows, b.step(field, row))
			}
		}
		if b.has("losses") {
			rows = append(rows, b.loss(field, 0), b.loss(field, width))
		}
		if b.has("start") {
			rows = append(rows, func() error { return peer.InTempDir(b.startUp) })
		}
		field.awaitReady()
		for b.after != "" && !exists(b.after) {
			time.Sleep(pollTime)
		}
		var failures []error
		for _, row := range rows {
			failures = append(failures, row())
		}
		return errors.Join(failures...)
	})
}

// cost is what one side took over a piece of work.
type cost struct {
	times []time.Duration
	bytes int64
}

func (c cost) time() time.Duration { return peer.Median(c.times) }

func (c cost) String() string {
	ms := func(d time.Duration) float64 { return 1e3 * d.Seconds() }
	return fmt.Sprintf("%.2f ms (%.2f to %.2f), %s", ms(c.time()), ms(slices.Min(c.times)), ms(slices.Max(c.times)), units.MeasuredBytes(c.bytes))
}

// targets are Slate's least speed over the fastest peer, and its most memory over the leanest, or 0 for any.
type targets struct{ speed, memory float64 }

// compare measures and prints each peer in its turn, and then Slate against the targets.
func compare(work string, peers []*entrant, theirs func(*entrant) (cost, error), ours func() (cost, error), want targets) (cost, error) {
	fmt.Printf("\n%s\n", work)
	var failures []error
	var times []time.Duration
	var sizes []int64
	for _, e := range peers {
		c, err := e.takeTurn(theirs)
		if err != nil {
			fmt.Printf("  %-8s failed: %v\n", e.mode, err)
			failures = append(failures, fmt.Errorf("%s: %s failed", work, e.mode))
			continue
		}
		fmt.Printf("  %-8s %s\n", e.mode, c)
		times, sizes = append(times, c.time()), append(sizes, c.bytes)
	}
	c, err := ours()
	if err == nil {
		fmt.Printf("  %-8s %s\n", "slate", c)
	}
	if err != nil || times == nil {
		return c, errors.Join(append(failures, err)...)
	}
	speed := float64(slices.Min(times)) / float64(c.time())
	fmt.Printf("  speed over the fastest peer: %.3f (at least %.2f: %s)\n", speed, want.speed, lm.Verdict(speed >= want.speed))
	if memory := float64(c.bytes) / float64(slices.Min(sizes)); want.memory > 0 {
		fmt.Printf("  memory over the leanest peer: %.2f (at most %.2f: %s)\n", memory, want.memory, lm.Verdict(memory <= want.memory))
	}
	return c, errors.Join(failures...)
}
