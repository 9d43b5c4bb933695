// Corpus measures how the time and the resident memory of preparing data grow with its size.
// It repeats a text into a corpus, and into one ten times as large, and prepares each in a process of its own.
// It needs Linux, for the memory.
//
//	bench/run corpus [-model NAME] [-mib N] TEXT_FILE
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/tokenizer"
)

type result struct{ Seconds, PeakMiB float64 }

func main() {
	model := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a name on the hub, or a folder")
	mib := flag.Int("mib", 16, "the size of the smaller corpus")
	once := flag.Bool("once", false, "prepare the file as it is, and print what that took")
	flag.Parse()
	log.SetFlags(0)
	dir, err := hub.FromEnv().Resolve(context.Background(), *model)
	if err == nil && *once {
		err = prepare(dir, flag.Arg(0))
	} else if err == nil {
		err = compare(dir, flag.Arg(0), *mib<<20)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func compare(model, path string, size int) error {
	text, err := os.ReadFile(path)
	if err != nil || len(text) == 0 {
		return errors.Join(errors.New("give a text file that is not empty"), err)
	}
	fmt.Printf("%-12s %22s %22s %16s\n", "format", fmt.Sprint(size>>20, " MiB"), fmt.Sprint(10*size>>20, " MiB"), "ratios")
	for _, sample := range [][2]string{{"line.txt", strings.ReplaceAll(string(text), "\n", " ")}, {"chats.jsonl", asChats(string(text))}} {
		small, err := measure(model, sample[0], sample[1], size)
		if err != nil {
			return err
		}
		large, err := measure(model, sample[0], sample[1], 10*size)
		if err != nil {
			return err
		}
		fmt.Printf("%-12s %10.2f s %5.0f MiB %10.2f s %5.0f MiB %9.1f %6.2f\n", sample[0],
			small.Seconds, small.PeakMiB, large.Seconds, large.PeakMiB, large.Seconds/small.Seconds, large.PeakMiB/small.PeakMiB)
	}
	return nil
}

// asChats makes a chat of each two paragraphs.
func asChats(text string) string {
	var rows strings.Builder
	paragraphs := strings.Split(text+"\n\n", "\n\n")
	for i := 0; i+1 < len(paragraphs); i += 2 {
		question, _ := json.Marshal(paragraphs[i]) // a string always encodes
		answer, _ := json.Marshal(paragraphs[i+1])
		fmt.Fprintf(&rows, `{"messages": [{"role": "user", "content": %s}, {"role": "assistant", "content": %s}]}`+"\n", question, answer)
	}
	return rows.String()
}

func measure(model, name, sample string, size int) (r result, err error) {
	dir, err := os.MkdirTemp("", "slate-bench-*")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	path := filepath.Join(dir, name)
	if err := writeRepeated(path, sample, size); err != nil {
		return r, err
	}
	cmd := exec.Command(os.Args[0], "-once", "-model", model, path)
	cmd.Env, cmd.Stderr = append(os.Environ(), "SLATE_CACHE="+dir), os.Stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output, &r)
	}
	return r, err
}

// writeRepeated writes whole lines of a sample, over and over, up to a size.
func writeRepeated(path, sample string, size int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for size > 0 {
		for line := range strings.Lines(sample) {
			if size > 0 {
				_, _ = out.WriteString(line) // Flush reports the error
				size -= len(line)
			}
		}
	}
	return errors.Join(out.Flush(), file.Close())
}

func prepare(model, path string) error {
	tok, err := tokenizer.Load(model)
	if err != nil {
		return err
	}
	start := time.Now()
	corpus, err := data.Prepare(context.Background(), data.Path(path), tok, data.Options{})
	if err != nil {
		return err
	}
	r := result{Seconds: time.Since(start).Seconds()}
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(peak, &r.PeakMiB); err != nil {
		return err
	}
	r.PeakMiB /= 1024
	return errors.Join(json.NewEncoder(os.Stdout).Encode(r), corpus.Close())
}
