package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/hub"
	"github.com/slate/slate/lm"
)

//go:embed gguf.py
var converter string

func output(program string, args ...string) ([]byte, error) {
	text, err := exec.Command(program, args...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s", program, err, failed.Stderr)
	}
	return text, err
}

// besideLlamaCPP prints the table for the CPU. It converts the model in dir.
func besideLlamaCPP(dir string) error {
	folder, err := hub.Model(context.Background(), *name)
	if err != nil {
		return err
	}
	whole, small := filepath.Join(dir, "bf16.gguf"), filepath.Join(dir, "q4.gguf")
	if _, err := output(os.Getenv("SLATE_PYTHON"), "-c", converter, folder, whole); err != nil {
		return err
	}
	// Both sides leave the embedding and the output layer in bfloat16.
	if _, err := output("llama-quantize", "--pure", "--token-embedding-type", "bf16", "--output-tensor-type", "bf16", whole, small, "Q4_0"); err != nil {
		return err
	}
	table := peer.NewTable(os.Stdout, "llama.cpp")
	return errors.Join(
		compare(&table, "bfloat16", 0.9, whole, folder, lm.DType(dtype.BFloat16)),
		compare(&table, "NF4 against Q4_0", 0, small, folder, lm.DType(dtype.BFloat16), lm.NF4()))
}

func compare(table *peer.Table, title string, target float64, gguf, folder string, opts ...lm.LoadOption) error {
	model, err := lm.Load(context.Background(), folder, opts...)
	if err != nil {
		return err
	}
	defer model.Release()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for count := range strings.SplitSeq(*threads, ",") {
		n, err := strconv.Atoi(count)
		if err != nil {
			return err
		}
		runtime.GOMAXPROCS(n)
		var result peer.Result
		for range *rounds {
			our, err := ours(model)
			if err != nil {
				return err
			}
			their, err := theirs(gguf, count)
			if err != nil {
				return err
			}
			result.Ours, result.Theirs = append(result.Ours, our), append(result.Theirs, their)
		}
		table.Add(fmt.Sprintf("A token, %s, %d threads", title, n), result, target)
	}
	return nil
}

// ours returns the time of a token after the first. It includes choosing the token and spelling it, which the peer's does not.
func ours(model *lm.Model) (time.Duration, error) {
	var times []time.Time
	for _, err := range model.Generate(context.Background(), "Once upon a time", lm.MaxTokens(*tokens+1)) {
		if err != nil {
			return 0, err
		}
		times = append(times, time.Now())
	}
	if len(times) <= *tokens {
		return 0, fmt.Errorf("the model stopped after %d tokens: lower -tokens", len(times))
	}
	return times[*tokens].Sub(times[0]) / time.Duration(*tokens), nil
}

func theirs(gguf, threads string) (time.Duration, error) {
	text, err := output("llama-bench", "-m", gguf, "-t", threads, "-p", "0", "-n", strconv.Itoa(*tokens), "-r", "1", "-o", "jsonl")
	if err != nil {
		return 0, err
	}
	var result struct {
		Took time.Duration `json:"avg_ns"`
	}
	err = json.Unmarshal(text, &result)
	return result.Took / time.Duration(*tokens), err
}
