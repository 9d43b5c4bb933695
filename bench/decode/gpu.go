package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/tensor"
)

// target is the share of the copy bandwidth at which the weights should be read.
const target = 0.6

// besideBandwidth prints the rows for a GPU. It saves the model in dir.
func besideBandwidth(dir string) error {
	card, err := tensor.CUDA(0)
	if err != nil {
		return err
	}
	origin, err := model.Preset(*preset)
	if err != nil {
		return err
	}
	if err := cmp.Or(save(card, origin, dir), saveWords(origin.Config.Vocab, dir)); err != nil {
		return err
	}
	bandwidth, err := copyBandwidth(card)
	if err != nil {
		return err
	}
	card.Trim()
	fmt.Printf("Copies read and write %.0f GB/s.\n", bandwidth/1e9)
	fmt.Println("| Weights | Size | A token | Of the copy bandwidth | Each turn | Target |\n|---|---:|---:|---:|---|---|")
	row := func(title string, quantized bool, flags ...string) error {
		var times []time.Duration
		for range *rounds {
			took, err := timeToken(dir, flags...)
			if err != nil {
				return err
			}
			times = append(times, took.Round(time.Microsecond))
		}
		each, size, verdict := fmt.Sprint(times), model.WeightBytes(origin.Config, dtype.BFloat16, quantized), ""
		share := size / peer.Median(times).Seconds() / bandwidth
		if !quantized {
			verdict = fmt.Sprintf("%.1f, %s", target, lm.Verdict(share >= target))
		}
		fmt.Printf("| `%s`, %s | %.2f GB | %v | %.2f | %s | %s |\n", *preset, title, size/1e9, peer.Median(times), share, each, verdict)
		return nil
	}
	if err := row("bfloat16", false); err != nil || !*nf4 {
		return err
	}
	return row("NF4", true, "--quantize", "nf4")
}

func save(card tensor.Device, origin *model.Origin, dir string) error {
	return tensor.Run(card, func(s *tensor.Scope) error {
		m, err := origin.Build(s, 1, dtype.BFloat16, 1)
		if err != nil {
			return err
		}
		defer m.Release()
		return model.Save(s, m, dir)
	})
}

// wordBytes is the length of each token that saveWords spells.
const wordBytes = 8

// saveWords writes a tokenizer with all of the model's tokens, so that each is a choice. None stops the text.
func saveWords(count int, dir string) error {
	words := make(map[string]int, count)
	for id := range count {
		words[fmt.Sprintf("%0*d", wordBytes, id)] = id
	}
	vocab, err := json.Marshal(words)
	if err != nil {
		return err
	}
	const file = `{"model": {"type": "BPE", "vocab": %s, "merges": [], "ignore_merges": true}, "decoder": {"type": "Fuse"}}`
	return os.WriteFile(filepath.Join(dir, "tokenizer.json"), fmt.Appendf(nil, file, vocab), 0o666)
}

// copyBandwidth returns the bytes read and written in a second by the best of some large copies, the driver's and Slate's own.
func copyBandwidth(card tensor.Device) (rate float64, err error) {
	const size, copies, turns = 1 << 30, 8, 4
	gpu, err := cuda.Open(0)
	if err != nil {
		return 0, err
	}
	both, err := gpu.Alloc(2 * size)
	if err != nil {
		return 0, err
	}
	defer gpu.Free(both, 2*size)
	ctx, least := gpu.(*cuda.Device).Context(), time.Duration(math.MaxInt64)
	err = tensor.Run(card, func(s *tensor.Scope) error {
		from, to := tensor.Rand(s, tensor.NewGenerator(1), dtype.Float32, size/4), tensor.Empty(s, dtype.Float32, size/4)
		for turn := range 2 * turns {
			took, err := ctx.Time(func() (err error) {
				for i := 0; i < copies && err == nil; i++ {
					if turn%2 == 0 {
						err = ctx.Copy(both, both+size, size)
					} else {
						to.CopyFrom(from)
					}
				}
				return err
			}).Read()
			if least = min(least, took); err != nil {
				return err
			}
		}
		return nil
	}, tensor.Defer(false))
	return 2 * size * copies / least.Seconds(), err
}

// stopwatch is a writer that notes when the first and the last of some words arrive.
type stopwatch struct {
	bytes       int
	first, last time.Time
}

func (w *stopwatch) Write(text []byte) (int, error) {
	if w.bytes == 0 {
		w.first = time.Now()
	}
	if w.bytes < *tokens*wordBytes {
		w.last = time.Now()
	}
	w.bytes += len(text)
	return len(text), nil
}

// timeToken runs the command, and returns the mean time from one token of its output to the next.
func timeToken(dir string, flags ...string) (time.Duration, error) {
	cmd := exec.Command("slate", append([]string{
		"generate", "--model", dir, "--device", "cuda", "--precision", "bfloat16", "--prompt", fmt.Sprintf("%0*d", wordBytes, 1), "--tokens", strconv.Itoa(*tokens),
	}, flags...)...)
	var text stopwatch
	var complaints bytes.Buffer
	cmd.Stdout, cmd.Stderr = &text, &complaints
	if err := cmd.Run(); err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	if text.bytes/wordBytes != *tokens || *tokens < 2 {
		return 0, fmt.Errorf("%s wrote %d tokens, and %d are needed", cmd, text.bytes/wordBytes, max(*tokens, 2))
	}
	return text.last.Sub(text.first) / time.Duration(*tokens-1), nil
}
