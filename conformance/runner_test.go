package conformance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// These tests check the runner itself, on cases that were worked out by hand.
var samples = map[string]struct{ file, text string }{
	// y = (3x)², and 3x is overwritten after the square has saved it.
	"write": {"programs", `{"name": "write", "inputs": {
		"x": {"shape": [2], "data": [1, 2], "requires_grad": true}, "idle": {"shape": [], "data": [5], "requires_grad": true}},
		"steps": [{"op": "mul", "in": ["x"], "out": "h", "scalar": 3}, {"op": "square_fn", "in": ["h"], "out": "y"},
			{"op": "kernel_mul_", "in": ["h", "x"]}, {"op": "backward", "in": ["y"], "seed": [1, 10], "retain": false}],
		"want": {"values": {"h": {"shape": [2], "data": [3, 12]}, "y": {"shape": [2], "data": [9, 36]}},
			"grads": {"x": [18, 360], "idle": null}, "versions": {"h": 1, "y": 0}}, "strict_must_pass": false}`},
	"reuse": {"ops", `{"name": "reuse", "op": "square_fn", "inputs": {"x": {"shape": [2], "data": [1, 2], "requires_grad": true}},
		"steps": [{"op": "clone", "in": ["x"], "out": "h"}, {"op": "square_fn", "in": ["h"], "out": "y"},
			{"op": "backward", "in": ["y"], "seed": [1, 1], "retain": false}], "want": {"grads": {"x": [2, 4]}}}`},
	"refusal": {"programs", `{"name": "refusal", "inputs": {"x": {"shape": [2], "data": [1, 2], "requires_grad": true}},
		"steps": [{"op": "select", "in": ["x"], "out": "v", "dim": 0, "index": 1}, {"op": "exp_", "in": ["v"]}],
		"want": {"error": "leaf", "step": 1}}`},
	"sgd": {"optim", `{"name": "sgd", "op": "sgd", "options": {"lr": 0.5, "momentum": 0.5}, "params": [{"shape": [], "data": [4]}],
		"grads": [[[2]], [null], [[2]]], "want": {"params": [[[3]], [[3]], [[1.5]]]}}`},
	"clip": {"optim", `{"name": "clip", "op": "clip_grad_norm", "options": {"max_norm": 9},
		"grads": [{"shape": [2], "data": [3, 4]}], "want": {"norm": 5, "grads": [[3, 4]]}}`},
}

// loadSample loads a folder that holds one sample, with a piece of its text replaced.
func loadSample(t *testing.T, name, old, replacement string) ([]testCase, error) {
	t.Helper()
	sample, dir := samples[name], t.TempDir()
	if !strings.Contains(sample.text, old) {
		t.Fatalf("sample %s has no %q", name, old)
	}
	line := strings.ReplaceAll(strings.Replace(sample.text, old, replacement, 1), "\n", " ")
	if err := os.WriteFile(filepath.Join(dir, sample.file+".jsonl"), []byte(line+"\r\n\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return load(dir)
}

func mustLoadSample(t *testing.T, name string) testCase {
	t.Helper()
	cases, err := loadSample(t, name, "", "")
	if err != nil || len(cases) != 1 {
		t.Fatalf("got %d cases and error %v", len(cases), err)
	}
	return cases[0]
}

func TestRunnerPassesRightCases(t *testing.T) {
	for name := range samples {
		if err := runEveryWay(mustLoadSample(t, name), tensor.Devices()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRunnerFailsWrongCases(t *testing.T) {
	for _, c := range []struct{ name, sample, old, replacement, message string }{
		{"wrong gradient", "write", `[18, 360]`, `[18, 360.00001]`, "the gradient of x: element 1"},
		{"short gradient", "write", `[18, 360]`, `[18]`, "has 2 elements, want 1"},
		{"missing gradient", "write", `"idle": null`, `"idle": [0]`, "the gradient of idle is nil"},
		{"unwanted gradient", "write", `[18, 360]`, `null`, "want none"},
		{"wrong version", "write", `"h": 1`, `"h": 2`, "the version of h is 1, want 2"},
		{"wrong value", "write", `[3, 12]`, `[3, 6]`, "releasing: step 3 (backward): the value of h"},
		{"wrong shape", "write", `"y": {"shape": [2]`, `"y": {"shape": [1, 2]`, "has shape [2], want [1 2]"},
		{"Strict must pass", "write", `"strict_must_pass": false`, `"strict_must_pass": true`, "under Strict: step 3"},
		{"missing refusal", "refusal", `true`, `false`, `it ran, but must be refused as "leaf"`},
		{"wrong refusal", "refusal", `"leaf"`, `"overlap"`, `must be refused as "overlap", not by`},
		{"early refusal", "refusal", `"index": 1`, `"index": 2`, "step 0 (select)"},
		{"unwanted refusal", "refusal", `"error": "leaf", "step": 1`, `"versions": {"x": 1}`, "the destination is a leaf"},
		{"refusal at another step", "refusal", `"step": 1`, `"step": 0`, "must be the last"},
		{"unknown refusal", "refusal", `"leaf"`, `"root"`, `unknown kind of error "root"`},
		{"wrong parameter", "sgd", `1.5`, `1.4`, "parameter 0 after step 2"},
		{"wrong norm", "clip", `"norm": 5`, `"norm": 6`, "the norm"},
		{"wrong clipping", "clip", `[[3, 4]]`, `[[3, 5]]`, "gradient 0"},
		{"unknown op", "write", `"square_fn"`, `"cube_fn"`, `unknown op "cube_fn"`},
		{"unknown optimizer", "sgd", `"op": "sgd"`, `"op": "lion"`, `unknown op "lion"`},
		{"unknown field of want", "write", `"versions"`, `"strides"`, `unknown field "strides"`},
		{"unknown field of an optimizer's want", "clip", `"norm": 5`, `"mean": 5`, `unknown field "mean"`},
		{"unknown attribute", "write", `"scalar": 3`, `"scalar": 3, "alpha": 2`, `unknown field "alpha"`},
		{"missing attribute", "refusal", `"dim": 0,`, ``, "attribute of select is missing"},
		{"unknown operand", "write", `["h", "x"]`, `["h", "z"]`, `"z" is not defined`},
		{"unknown name in want", "write", `"y": 0`, `"z": 0`, `want names "z"`},
		{"nothing wanted", "reuse", `"grads": {"x": [2, 4]}`, ``, "nothing to check"},
		{"malformed line", "write", `"steps": [`, `"steps": `, "programs.jsonl:1: invalid character"},
		{"no case", "clip", samples["clip"].text, ``, "there is no case"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cases, err := loadSample(t, c.sample, c.old, c.replacement)
			if err == nil {
				err = runEveryWay(cases[0], tensor.Devices())
			}
			if err == nil || !strings.Contains(err.Error(), c.message) {
				t.Errorf("got error %v, want one with %q", err, c.message)
			}
		})
	}
}

func TestReleasingReusesBuffers(t *testing.T) {
	c := mustLoadSample(t, "reuse")
	for _, device := range tensor.Devices() {
		for way, want := range map[way]int64{byDefault: 0, releasing: 16} {
			stats, err := runOnce(c, device, mode{dtype.Float64, way})
			if err != nil || stats.ReusedBytes != want {
				t.Errorf("%s, %s: %d bytes were reused, want %d; error %v", device, way, stats.ReusedBytes, want, err)
			}
		}
	}
}

// leak is a case that keeps a Param.
type leak struct{ param *tensor.Param }

func (*leak) validate() error { return nil }

func (l *leak) run(s *tensor.Scope, m mode) error {
	l.param = tensor.NewParam(tensor.Zeros(s, m.float, 3))
	return nil
}

func TestRunnerFailsLeak(t *testing.T) {
	var c leak
	_, err := runOnce(&c, tensor.CPU(), mode{dtype.Float64, byDefault})
	if c.param.Release(); err == nil || !strings.Contains(err.Error(), "bytes leaked") {
		t.Errorf("got error %v, want a leak", err)
	}
}

func TestRelativeFolderStartsAtRoot(t *testing.T) {
	t.Setenv("SLATE_CONFORMANCE", "conformance")
	if _, err := os.Stat(filepath.Join(corpusDir(t), "doc.go")); err != nil {
		t.Error(err)
	}
}
