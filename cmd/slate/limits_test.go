//go:build unix

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// inLittleMemory checks what a command takes from Go's heap, and that it takes the device to no new peak.
func inLittleMemory(t *testing.T, what string, command func()) {
	t.Helper()
	const little = 64 << 20
	var before, after runtime.MemStats
	peak := tensor.CPU().Memory().PeakReservedBytes
	runtime.ReadMemStats(&before)
	command()
	runtime.ReadMemStats(&after)
	if heap, device := after.TotalAlloc-before.TotalAlloc, tensor.CPU().Memory().PeakReservedBytes-peak; heap > little || device > little {
		t.Errorf("%s took %d bytes of the heap, and %d more of the device", what, heap, device)
	}
}

func savedPreset(t *testing.T) string {
	out := filepath.Join(t.TempDir(), "out")
	slate(t, words("train --device cpu --steps 1 --batch 1 --seq 8 --data", prose(t), "--out", out)...)
	return out
}

func TestSizesThatCannotFit(t *testing.T) {
	testenv.Unhurried(t)
	chat := file(t, "chat.jsonl", `{"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]}`)
	pair, text, small := file(t, "pair.csv", "prompt,completion\nq,a\n"), prose(t), smallModel(t)
	// Its weights are small, and its cache takes 4 MiB for each position.
	wide := randomModel(t, `{"model_type": "llama", "hidden_size": 1, "num_hidden_layers": 4, "num_attention_heads": 8,
		"head_dim": 16384, "intermediate_size": 1, "vocab_size": 320}`)
	for _, c := range []struct {
		want string
		args []string
	}{
		{"a pass over 1000000 × 128 tokens needs at least", words("train --batch 1000000 --data", text)},
		{"a pass over 1000000 × 1000 tokens needs at least", words("train --batch 1000000 --seq 1000 --checkpointing --data", text)},
		{"a pass over 1000 × 5000 tokens needs at least", words("train --batch 1000 --seq 5000 --accumulate 1 --data", text, "--model", wide)},
		{"--batch is 8000000, over the limit", words("train --batch 8000000 --data", chat, "--model", small)},
		{"lower --batch or --seq", words("train --batch 9223372036854775807 --data", text)},
		{"--seq is 100000000, over the limit", words("train --batch 1 --seq 100000000 --data", pair)},
		{"lower --tokens", words("generate --tokens 16000000 --model", wide)},
	} {
		inLittleMemory(t, c.want, func() { refused(t, c.want, append(c.args, "--device=cpu")...) })
	}
	inLittleMemory(t, "a short example in a long sequence", func() { slate(t, words("train --device cpu --steps 1 --seq 16000000 --data", pair)...) })
}

func TestFilesOfAModelAreBounded(t *testing.T) {
	testenv.Unhurried(t)
	dir := savedPreset(t)
	generate, resume := words("generate --device cpu --model", dir), words("train --device cpu --resume --out", dir)
	commands := map[string][]string{"config.json": generate, "model.safetensors": generate, "trainer.json": resume, "optimizer.safetensors": resume}
	for _, name := range hub.CompanionFiles {
		commands[name] = generate
	}
	for name, args := range commands {
		path, aside := filepath.Join(dir, name), filepath.Join(t.TempDir(), name)
		existed := os.Rename(path, aside) == nil
		for _, replace := range []func() error{
			func() error { return unix.Mkfifo(path, 0o666) },
			func() error { return os.Symlink("/dev/zero", path) },
			func() error { testenv.Check(t, os.WriteFile(path, nil, 0o666)); return os.Truncate(path, 200<<20) },
		} {
			testenv.Check(t, replace())
			inLittleMemory(t, name, func() { refused(t, name, args...) })
			testenv.Check(t, os.Remove(path))
		}
		if existed {
			testenv.Check(t, os.Rename(aside, path))
		}
	}

	for name, c := range map[string]struct{ old, lie, want string }{
		"config.json":    {`"hidden_size": 128`, `"hidden_size": 1048576`, "must fit"},
		"tokenizer.json": {`{`, `{"normalizer": {"normalizers": [` + strings.Repeat("{},", 1<<19) + `{}]},`, "too many for a tokenizer"},
	} {
		path := filepath.Join(dir, name)
		content := testenv.Must(os.ReadFile(path))
		testenv.Check(t, os.WriteFile(path, bytes.Replace(content, []byte(c.old), []byte(c.lie), 1), 0o666))
		inLittleMemory(t, name, func() { refused(t, c.want, generate...) })
		testenv.Check(t, os.WriteFile(path, content, 0o666))
	}

	lock := filepath.Join(dir, ".slate-lock")
	testenv.Check(t, os.Remove(lock))
	testenv.Check(t, unix.Mkfifo(lock, 0o666))
	refused(t, "not a regular file", generate...)
}
