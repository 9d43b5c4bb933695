package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

const childVariable = "SLATE_TEST_CHILD"

// TestMain also serves as the command itself, for tests that need a process to signal.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
	}
	os.Stdin = testenv.Must(os.Open(os.DevNull)) // generate reads it
	cache := testenv.Must(os.MkdirTemp("", "slate-test"))
	defer func() { _ = os.RemoveAll(cache) }()
	if err := os.Setenv(files.CacheVariable, cache); err != nil {
		panic(err)
	}
	m.Run()
}

// words splits a command line at its spaces, and appends arguments that may have some.
func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }

// child returns the command as a process of its own.
func child(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testenv.Must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), childVariable+"=1")
	return cmd
}

// slate runs a command that must succeed, and returns its standard output.
func slate(t *testing.T, args ...string) string {
	t.Helper()
	var out, errs bytes.Buffer
	if status := run(t.Context(), args, streams{&out, &errs}); status != 0 {
		t.Fatalf("slate %v exits with %d:\n%s%s", args, status, &out, &errs)
	}
	return out.String()
}

// refused runs a command that must fail with one line that contains want, and returns its standard output.
func refused(t *testing.T, want string, args ...string) string {
	t.Helper()
	var out, errs bytes.Buffer
	status := run(t.Context(), args, streams{&out, &errs})
	if text := errs.String(); status == 0 || strings.Count(text, "\n") != 1 || !strings.Contains(text, want) {
		t.Errorf("slate %v exits with %d and says %q, want one line with %q", args, status, text, want)
	}
	return out.String()
}

// onLine calls a function when some text is written.
type onLine struct {
	text string
	call func()
}

func (o onLine) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(o.text)) {
		o.call()
	}
	return len(p), nil
}

func mentions(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is not in the output:\n%s", part, output)
		}
	}
}

func file(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	tensortest.Must(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

// logLine holds the fields of one step.
type logLine map[string]float64

// readLog reads a log, and checks that it has each step once.
func readLog(t *testing.T, path string) (lines []logLine) {
	t.Helper()
	for text := range bytes.Lines(testenv.Must(os.ReadFile(path))) {
		var line logLine
		tensortest.Must(t, json.Unmarshal(text, &line))
		if lines = append(lines, line); line["step"] != float64(len(lines)) {
			t.Fatalf("line %d of the log is %s", len(lines), text)
		}
	}
	return lines
}

// trained runs a training, and returns its log.
func trained(t *testing.T, args ...string) []logLine {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log")
	slate(t, append(words("train --log", path), args...)...)
	return readLog(t, path)
}

func column(lines []logLine, field string) (values []float64) {
	for _, line := range lines {
		values = append(values, line[field])
	}
	return values
}

// smallModel saves a random GPT-2 with dropout and a chat template, which trains in a millisecond a step.
func smallModel(t *testing.T) string {
	return randomModel(t, `{"model_type": "gpt2", "n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 96,
		"vocab_size": 320, "bos_token_id": null, "eos_token_id": null}`)
}

func randomModel(t *testing.T, configJSON string) string {
	dir, tok := t.TempDir(), tokenizertest.Small(t, tokenizertest.ChatML)
	c := testenv.Must(arch.Parse([]byte(configJSON)))
	tensortest.Must(t, tok.Save(dir))
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		m := arch.New(s, c, 1, dtype.Float32, nn.Normal(tensor.NewGenerator(1), c.InitStd))
		defer m.Release()
		tensortest.Must(t, model.Save(s, m, dir))
	})
	return dir
}

// prose returns a file of a few thousand tokens.
func prose(t *testing.T) string {
	return file(t, "prose.txt", strings.Repeat("A slate is wiped and written on again. Nothing that is needed is lost.\n", 100))
}

func opticks(t *testing.T) string {
	root := strings.TrimSpace(string(testenv.Must(exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output())))
	return filepath.Join(root, "src", "testdata", "Isaac.Newton-Opticks.txt")
}

func TestHelpVersionAndDoctor(t *testing.T) {
	testenv.Unhurried(t)
	mentions(t, slate(t), "train", "generate")
	mentions(t, slate(t, "train", "--help"), "--preset", "smollm2-135m")
	mentions(t, slate(t, "version"), "slate ", "go1.")
	mentions(t, slate(t, "doctor"), "portable", "driver", "NVRTC", "cuBLASLt", "cuDNN", "Open MPI", "NCCL", "ran on [cpu")
}

func TestBadInput(t *testing.T) {
	testenv.Unhurried(t)
	small, text, missing := smallModel(t), prose(t), filepath.Join(t.TempDir(), "missing")
	type refusal struct {
		want string
		args []string
	}
	cases := []refusal{
		{"does not exist", words("train --data", missing)},
		{"is empty", words("train --data", file(t, "empty.txt", ""))},
		{"--data is empty", words("train --data", "")},
		{"too short", words("train --data", file(t, "short.txt", "Too few words."))},
		{"choose one of tiny", words("train --preset huge")},
		{"--preset and --model", words("train --preset tiny --model", small)},
		{"--batch is 0", words("train --batch 0")},
		{"--seq is 0", words("train --seq 0")},
		{"--steps is 0", words("train --steps 0")},
		{"--steps is -3", words("train --steps -3")},
		{"--epochs is 0", words("train --epochs 0")},
		{"--epochs is NaN", words("train --epochs NaN")},
		{"--steps and --epochs", words("train --steps 1 --epochs 1")},
		{"give one of them", words("train --held-out 0.1 --eval-data", text)},
		{"is not a size", words("train --memory lots")},
		{"give that too", words("train --save-weights-only")},
		{"--data", words("eval --model", small)},
		{"--batch", words("train --batch many")},
		{"--lr is NaN", words("train --lr NaN")},
		{"--clip is -1", words("train --clip -1")},
		{"hold out 1", words("train --held-out 1")},
		{"--accumulate 5", words("train --batch 4 --accumulate 5")},
		{"--device", words("train --device tpu")},
		{"--colour", words("train --colour")},
		{"96 positions", words("train --seq 97 --model", small)},
		{"give that too", words("train --resume")},
		{filepath.Dir(text), words("train --out", filepath.Dir(text))},
		{text, words("train --out", filepath.Join(text, "below"))},
		{"choose a folder that can be written", words("train --out", filepath.Join(text, "below"))},
		{"--accumulate is 0", words("train --accumulate 0")},
		{"cannot write the log", words("train --log", filepath.Join(missing, "log"))},
		{"is the data", words("train --data", text, "--log", text)},
		{"--model", words("generate")},
		{missing, words("generate --model", missing)},
		{"config.json", words("generate --model", filepath.Dir(text))},
		{"--tokens is 0", words("generate --tokens 0 --model", small)},
		{"--temperature", words("generate --temperature -1 --model", small)},
		{"--top-k", words("generate --top-k -1 --model", small)},
		{"--top-p", words("generate --top-p 0 --model", small)},
		{"shorten it", words("generate --model", small, "--prompt", strings.Repeat("z", 200))},
	}
	if _, err := tensor.CUDA(0); err != nil {
		cases = append(cases, refusal{"--device cpu", words("train --device cuda")})
	}
	for _, c := range cases {
		if out := refused(t, c.want, c.args...); strings.Contains(out, "step") {
			t.Errorf("slate %v began to train:\n%s", c.args, out)
		}
	}
}

func TestFineTuningSaysWhenItRepeatsTheData(t *testing.T) {
	rows := file(t, "rows.csv", "prompt,completion\na,b\nc,d\ne,f\ng,h\n")
	train := func(steps string) string {
		return slate(t, words("train --device cpu --batch 2 --steps "+steps+" --model", smallModel(t), "--data", rows)...)
	}
	mentions(t, train("22"), "(11 epochs)", "--epochs 3")
	if out := train("20"); strings.Contains(out, "by heart") {
		t.Errorf("ten epochs got a note:\n%s", out)
	}
}
