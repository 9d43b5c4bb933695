// Command cpu compares Slate with PyTorch on the same cores, in turns, and prints the median ratios.
//
//	bench/run cpu [-rounds N] [-short-rounds N] [-model folder] [part ...]
//
// The parts are products, mlp, op, tiny, step, avx2, generate, attention, others, composed, bfloat16 and autocast; with none
// named it runs them all. SLATE_PYTHON names a Python with torch and transformers. Run it on a quiet machine.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
)

//go:embed peer.py
var script string

type bench struct {
	slate  lm.Slate
	model  string
	rounds int
	short  int // rounds at the short pieces of work
	python *peer.Python
	table  peer.Table
	notes  []string // printed under the table
}

func main() {
	b := &bench{}
	flag.StringVar(&b.slate.Path, "slate", "slate", "the slate command")
	flag.StringVar(&b.model, "model", "HuggingFaceTB/SmolLM2-135M-Instruct", "the model to generate with")
	flag.IntVar(&b.rounds, "rounds", 3, "turns of each side at the long pieces of work")
	flag.IntVar(&b.short, "short-rounds", 15, "turns of each side at the short ones")
	flag.Parse()
	if err := b.run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(wanted []string) (err error) {
	if b.python, err = peer.Start(script); err != nil {
		return err
	}
	var versions string
	if err := b.python.Call(&versions, "describe"); err != nil {
		return err
	}
	fmt.Printf("%s; Slate on %d threads\n\n", versions, runtime.GOMAXPROCS(0))
	b.table = peer.NewTable(os.Stdout, "PyTorch")
	for _, part := range []struct {
		name string
		run  func() error
	}{
		{"products", b.products}, {"mlp", b.mlp}, {"op", b.trackedProduct}, {"tiny", b.tiny},
		{"step", b.step}, {"avx2", b.stepOnAVX2}, {"generate", b.generate}, {"attention", b.attentionMemory}, {"others", b.others},
		{"composed", b.composed}, {"bfloat16", b.productsInBFloat16}, {"autocast", b.stepInBFloat16},
	} {
		if len(wanted) == 0 || slices.Contains(wanted, part.name) {
			if err := part.run(); err != nil {
				return err
			}
		}
	}
	for _, note := range b.notes {
		fmt.Printf("\n%s\n", note)
	}
	return b.python.Close()
}
