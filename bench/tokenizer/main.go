// Tokenizer times Slate's tokenizer beside Hugging Face's tokenizers, each on one thread.
//
//	bench/run tokenizer [-model NAME] TEXT_FILE
package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/tokenizer"
)

//go:embed peer.py
var peerProgram string

const runs = 3

type result struct {
	Seconds float64
	Sum     int64 // of the ids, to show that both sides did the same work
}

func main() {
	model := flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a name on the hub, or a folder")
	flag.Parse()
	log.SetFlags(0)
	runtime.GOMAXPROCS(1)
	if err := run(*model, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(model, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("give a text file: %w", err)
	}
	dir, err := hub.FromEnv().Resolve(context.Background(), model)
	if err != nil {
		return err
	}
	names := []string{"the text, whole", "the text, by lines", "a word of 100,000 letters", "a word of 1,000,000 letters"}
	workloads := [][]string{{string(text)}, strings.SplitAfter(string(text), "\n"), {word(100_000)}, {word(1_000_000)}}
	peers, err := timePeer(dir, workloads)
	if err != nil {
		return err
	}
	fmt.Printf("%-28s %10s %14s %12s\n", "work", "Slate ms", "tokenizers ms", "speed ratio")
	for i, texts := range workloads {
		ours, err := timeSlate(dir, texts)
		if err != nil {
			return err
		}
		if ours.Sum != peers[i].Sum {
			return errors.New("the ids differ on " + names[i])
		}
		fmt.Printf("%-28s %10.1f %14.1f %12.2f\n", names[i], 1e3*ours.Seconds, 1e3*peers[i].Seconds, peers[i].Seconds/ours.Seconds)
	}
	return nil
}

func word(letters int) string {
	random := rand.New(rand.NewPCG(1, 1))
	text := make([]byte, letters)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

func timeSlate(dir string, texts []string) (result, error) {
	best := result{Seconds: math.Inf(1)}
	for range runs {
		tok, err := tokenizer.Load(dir) // with an empty cache of words
		if err != nil {
			return best, err
		}
		best.Sum = 0
		start := time.Now()
		for _, text := range texts {
			ids, err := tok.Encode(text)
			if err != nil {
				return best, err
			}
			for _, id := range ids {
				best.Sum += id
			}
		}
		best.Seconds = min(best.Seconds, time.Since(start).Seconds())
	}
	return best, nil
}

func timePeer(dir string, workloads [][]string) (results []result, err error) {
	request, err := json.Marshal(map[string]any{"file": filepath.Join(dir, "tokenizer.json"), "runs": runs, "workloads": workloads})
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(cmp.Or(os.Getenv("SLATE_PYTHON"), "python3"), "-c", peerProgram)
	cmd.Env = append(os.Environ(), "TOKENIZERS_PARALLELISM=false")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("the peer needs SLATE_PYTHON to be a Python with tokenizers: %w", err)
	}
	err = json.Unmarshal(output, &results)
	return results, err
}
