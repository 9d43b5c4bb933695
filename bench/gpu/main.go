// Command gpu compares Slate with eager PyTorch, torch.compile and Liger on one card, in one run.
//
//	bench/run gpu [-data text] [start] [steps] [losses]
//
// With no part named it runs them all. With -data, steps also follows the loss of each side on that text.
// SLATE_PYTHON names a Python with torch, transformers and liger-kernel. Only one side computes at a time.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/internal/units"
)

// modes are the peers. The compiled one holds memory from the start, so it is measured first.
var modes = []string{"compile", "liger", "eager"}

func main() {
	slate := flag.String("slate", "slate", "the slate command")
	text := flag.String("data", "", "real text on which to compare the losses")
	flag.Parse()
	b := bench{slate: lm.Slate{Path: *slate}, text: *text}
	for _, part := range []struct {
		name string
		run  func() error
	}{{"start", b.startUp}, {"steps", b.steps}, {"losses", losses}} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), part.name) {
			if err := part.run(); err != nil {
				log.Fatal(err)
			}
		}
	}
}

type bench struct {
	slate lm.Slate
	text  string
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

// report prints each side, and Slate's speed over the fastest peer and its memory over the leanest.
// A memory target of 0 is none.
func report(work string, ours cost, peers map[string]cost, speedTarget, memoryTarget float64) {
	fmt.Printf("\n%s\n  %-8s %s\n", work, "slate", ours)
	fastest, leanest := peers[modes[0]].time(), peers[modes[0]].bytes
	for _, mode := range modes {
		fmt.Printf("  %-8s %s\n", mode, peers[mode])
		fastest, leanest = min(fastest, peers[mode].time()), min(leanest, peers[mode].bytes)
	}
	speed := float64(fastest) / float64(ours.time())
	fmt.Printf("  speed over the fastest peer: %.2f (at least %.2f: %s)\n", speed, speedTarget, lm.Verdict(speed >= speedTarget))
	if memoryTarget > 0 {
		memory := float64(ours.bytes) / float64(leanest)
		fmt.Printf("  memory over the leanest peer: %.2f (at most %.2f: %s)\n", memory, memoryTarget, lm.Verdict(memory <= memoryTarget))
	}
}
