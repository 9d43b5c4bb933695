// Command plain measures models that are written in plain ops, with no thought for memory, beside the same lines in PyTorch.
//
//	bench/run plain [-device cpu|cuda] [-rows step,budget] [-peer=false] [-size 4,384,16384,4,256] [-rounds N]
//
// The rows are first, step, budget, programs, block, heap and functions; with none named it runs them all.
// The binary needs nothing beside it but a Python with torch: python3, or the one that SLATE_PYTHON names.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/tensor"
)

//go:embed peer.py
var script string

type bench struct {
	deviceName string
	device     tensor.Device
	size       size
	peer       bool
	plan       peer.Plan
}

type row struct {
	name string
	run  func(*bench) error
}

var rows = []row{
	{"first", (*bench).first}, {"step", (*bench).step}, {"budget", (*bench).budget},
	{"programs", func(b *bench) error { return b.peaks(careless) }},
	{"block", func(b *bench) error { return b.peaks([]program{gated}) }},
	{"heap", (*bench).heap}, {"functions", (*bench).functions},
}

func main() {
	b := &bench{}
	flag.StringVar(&b.deviceName, "device", "cpu", "cpu or cuda")
	flag.BoolVar(&b.peer, "peer", true, "run PyTorch too")
	flag.Var(&b.size, "size", "the transformer's `layers,width,vocabulary,batch,length`, if not the device's usual ones")
	flag.IntVar(&b.plan.Rounds, "rounds", 5, "turns of each side")
	wanted := flag.String("rows", "", "the rows to measure, with commas between them")
	once := flag.Bool("once", false, "take one step of the transformer and print its nanoseconds, as the row first does")
	flag.Parse()
	log.SetFlags(0)
	err := b.open()
	switch {
	case err != nil:
	case flag.NArg() > 0 || b.plan.Rounds < 1:
		err = errors.New("name rows with -rows, and give at least one round")
	case *once:
		err = b.once()
	default:
		err = b.run(strings.FieldsFunc(*wanted, func(r rune) bool { return r == ',' }))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (b *bench) open() (err error) {
	var usual size
	switch b.deviceName {
	case "cpu":
		b.device, usual = tensor.CPU(), size{4, 384, 16384, 4, 256}
		b.plan.Turn, b.plan.Pause = time.Second, 50*time.Millisecond
	case "cuda":
		b.device, err = tensor.CUDA(0)
		usual, b.plan.Turn = size{12, 768, 50304, 16, 1024}, 300*time.Millisecond
	default:
		err = fmt.Errorf("there is no device %q: use cpu or cuda", b.deviceName)
	}
	if b.size == (size{}) {
		b.size = usual
	}
	return err
}

// run goes on after a row fails, and returns all the failures.
func (b *bench) run(wanted []string) (err error) {
	for _, name := range wanted {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.name == name }) {
			return fmt.Errorf("there is no row %q", name)
		}
	}
	fmt.Printf("On %s, with a transformer of %s\n\n", b.device, &b.size)
	printHeading()
	for _, r := range rows {
		if len(wanted) > 0 && !slices.Contains(wanted, r.name) {
			continue
		}
		if failure := r.run(b); failure != nil {
			line{work: r.name, target: "FAILED", note: failure.Error()}.print()
			err = errors.Join(err, fmt.Errorf("%s: %w", r.name, failure))
		}
		b.device.Trim()
	}
	return err
}

// withPython runs the script in a process of its own, in which nothing is compiled yet.
func withPython(use func(*peer.Python) error) error {
	return peer.InTempDir(func(cache string) error {
		python, err := peer.Start(script, "TORCHINDUCTOR_CACHE_DIR="+cache, "TRITON_CACHE_DIR="+cache)
		if err != nil {
			return err
		}
		return errors.Join(use(python), python.Close())
	})
}
