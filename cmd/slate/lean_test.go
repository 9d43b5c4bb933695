package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
)

func llamaOf(layers, width int) string {
	return fmt.Sprintf(`{"model_type": "llama", "num_hidden_layers": %d, "hidden_size": %d, "num_attention_heads": 4, "num_key_value_heads": 2,
		"intermediate_size": 48, "vocab_size": 320, "initializer_range": 0.1, "bos_token_id": null, "eos_token_id": null}`, layers, width)
}

// smallLlama saves a random one in bfloat16, as pretrained models come.
func smallLlama(t *testing.T) string {
	out := filepath.Join(t.TempDir(), "base")
	slate(t, words("train --device cpu --steps 1 --batch 1 --seq 8 --save-weights-only --data", prose(t), "--model", randomModel(t, llamaOf(2, 32)), "--out", out)...)
	return out
}

// tuned returns the folder of an adapter that has learned a little of the text.
func tuned(t *testing.T, base, text, flags string) string {
	out := filepath.Join(t.TempDir(), "adapter")
	slate(t, words("train --device cpu --steps 4 --batch 2 --seq 16 --lr 0.02 --lora 2 "+flags, "--model", base, "--data", text, "--out", out)...)
	return out
}

func lossOf(t *testing.T, name, text string, flags ...string) float64 {
	var score logLine
	output := slate(t, append(words("eval --device cpu --json --seq 16 --held-out 0.02 --model", name, "--data", text), flags...)...)
	tensortest.Must(t, json.Unmarshal([]byte(output), &score))
	return score["loss"]
}

// changed returns a copy of an adapter with other values for some keys of its config, given as JSON.
func changed(t *testing.T, adapter, keys string) string {
	dir, settings := filepath.Join(t.TempDir(), "changed"), map[string]json.RawMessage{}
	tensortest.Must(t, os.CopyFS(dir, os.DirFS(adapter)))
	path := filepath.Join(dir, config.AdapterFileName)
	tensortest.Must(t, json.Unmarshal(testenv.Must(os.ReadFile(path)), &settings))
	tensortest.Must(t, json.Unmarshal([]byte("{"+keys+"}"), &settings))
	tensortest.Must(t, os.WriteFile(path, testenv.Must(json.Marshal(settings)), 0o666))
	return dir
}

func TestAnAdapterIsUsedWhereverItLies(t *testing.T) {
	testenv.Unhurried(t)
	base, text := smallLlama(t), prose(t)
	adapter, beside, merged := tuned(t, base, text, ""), filepath.Join(t.TempDir(), "beside"), filepath.Join(t.TempDir(), "merged")
	want := lossOf(t, adapter, text)
	if plain := lossOf(t, base, text); want > plain-0.1 {
		t.Fatalf("the adapter took the loss from %v to %v", plain, want)
	}
	slate(t, words("merge --precision float32 --model", adapter, "--out", merged)...)
	tensortest.Must(t, os.CopyFS(beside, os.DirFS(base)))
	for _, name := range []string{config.AdapterFileName, config.AdapterWeightsName} {
		tensortest.Must(t, os.Link(filepath.Join(adapter, name), filepath.Join(beside, name)))
	}
	write := func(name string) string {
		return slate(t, words("generate --device cpu --temperature 0 --tokens 6 --prompt A --model", name)...)
	}
	for what, name := range map[string]string{"merged": merged, "beside its base": beside} {
		if follows(t, what, []float64{lossOf(t, name, text)}, []float64{want}, 1e-5); write(name) != write(adapter) || write(name) == write(base) {
			t.Errorf("%s it writes %q, alone %q, and its base %q", what, write(name), write(adapter), write(base))
		}
	}
	for _, dir := range []string{adapter, beside} {
		serve(t, dir)
		follows(t, "from the hub", []float64{lossOf(t, "owner/name", text)}, []float64{want}, 0)
	}
	serve(t, base)
	follows(t, "on a base from the hub", []float64{lossOf(t, tuned(t, "owner/name", text, ""), text)}, []float64{want}, 0)
}

func TestAQuantizedBaseIsTheSameInEveryCommand(t *testing.T) {
	base, text, merged := smallModel(t), prose(t), filepath.Join(t.TempDir(), "merged")
	adapter := tuned(t, base, text, "--quantize nf4")
	want := lossOf(t, adapter, text, "--quantize=nf4")
	if whole := lossOf(t, adapter, text); whole == want || whole > want+0.1 || want > lossOf(t, base, text)-0.01 {
		t.Errorf("the loss is %v on the quantized base, %v on the whole one, and %v with no adapter", want, whole, lossOf(t, base, text))
	}
	slate(t, words("merge --quantize nf4 --model", adapter, "--out", merged)...)
	follows(t, "merged", []float64{lossOf(t, merged, text)}, []float64{want}, 1e-5)
	const write = "generate --device cpu --temperature 0 --tokens 6 --prompt A --model"
	if got, want := slate(t, words(write, adapter, "--quantize=nf4")...), slate(t, words(write, merged)...); got != want {
		t.Errorf("it writes %q, and merged %q", got, want)
	}
}

func TestAnAdapterThatWillNotDoIsRefusedByName(t *testing.T) {
	testenv.Unhurried(t)
	base, text := smallLlama(t), prose(t)
	adapter := tuned(t, base, text, "")
	on := func(other string) string { return fmt.Sprintf(`"base_model_name_or_path": %q`, other) }
	for keys, want := range map[string]string{
		`"use_dora": true`:                     "use_dora is true",
		`"modules_to_save": ["lm_head"]`:       "modules_to_save",
		`"bias": "all"`:                        "bias",
		`"peft_type": "IA3"`:                   "peft_type",
		`"task_type": "SEQ_CLS"`:               "task_type",
		`"init_lora_weights": "pissa"`:         "init_lora_weights",
		`"a_later_setting": {"on": 1}`:         "a_later_setting",
		`"target_modules": "(?!q).*"`:          "target_modules",
		`"r": 3`:                               "does not fit its base",
		`"target_modules": ["q_proj"]`:         "down_proj.lora_A.weight",
		`"base_model_name_or_path": null`:      "names no base",
		on(filepath.Join(t.TempDir(), "gone")): "if it has moved",
		on(adapter):                            "has an adapter itself",
		on(randomModel(t, llamaOf(3, 32))):     "layers.2.self_attn.q_proj.lora_A",
		on(randomModel(t, llamaOf(2, 16))):     "does not fit its base",
		on(randomModel(t, llamaOf(2, 32))):     "is for another base",
	} {
		refused(t, want, words("generate --device cpu --prompt A --model", changed(t, adapter, keys))...)
	}
	for flags, want := range map[string]string{
		"--lora 0":                  "--lora is 0",
		"--lora 99999":              "over the limit",
		"--quantize nf4":            "add --lora",
		"--lora-alpha 4":            "add --lora",
		"--lora 2 --lora-dropout 1": "below 1",
		"--lora 2 --lora-dropout 0.1 --no-dropout": "give one of them",
		"--lora 2 --lora-targets q_proj,query":     `"query", which is no linear layer`,
		"--lora 2 --out " + base:                   "holds the base",
		"--lora 3 --model " + adapter:              "leave out --lora",
		"--resume --quantize nf4 --out " + adapter: "the saved run has --quantize",
	} {
		refused(t, want, words("train --device cpu --model "+base+" "+flags, "--data", text)...)
	}
	refused(t, "has no adapter", words("merge --model", base, "--out", t.TempDir())...)
	refused(t, "holds the adapter or its base", words("merge --model", adapter, "--out", base)...)
}

var leanRuns = []string{"--lora 4 --lora-dropout 0.1", "--lora 4 --quantize nf4 --lora-targets v_proj,up_proj", "--optimizer adamw8bit"}

func TestABudgetChangesNoLossOfALeanRun(t *testing.T) {
	testenv.Long(t)
	text := prose(t)
	onDevices(t, func(t *testing.T, device string) {
		size, shares, tolerance := "--batch 4 --seq 64", []float64{0.8}, 0.0
		if device != "--device=cpu" { // enough to outweigh the libraries' workspaces; the smaller share takes parts
			size, shares, tolerance = "--batch 64 --seq 512 --precision float32", []float64{0.6, 0.2}, 1e-3
		}
		for _, flags := range leanRuns {
			run := words("--steps 3 --clip 0 "+size+" "+flags, device, "--data", text)
			free := trained(t, run...)
			for _, share := range shares {
				if share < 0.5 && strings.Contains(flags, "dropout") {
					continue
				}
				budget := free[2]["peak_bytes"] * share
				run := append(run, fmt.Sprintf("--memory=%.0f", budget))
				within := trained(t, run...)
				if follows(t, flags, column(within, "loss"), column(free, "loss"), tolerance); slices.Max(column(within, "peak_bytes")) > budget+1 {
					t.Errorf("%s: the peak is %v, over the budget of %v", flags, column(within, "peak_bytes"), budget)
				}
				if plan := slate(t, append(words("train --dry-run"), run...)...); !strings.Contains(plan, "layers again in the backward") {
					t.Errorf("%s: it does not say what it chose:\n%s", flags, plan)
				}
			}
		}
	})
}

func TestFrozenWeightsAreCountedInTheirStoredType(t *testing.T) {
	testenv.Unhurried(t)
	wide := `{"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024, "vocab_size": 320}`
	text, base := prose(t), filepath.Join(t.TempDir(), "base") // of 1.2M weights
	slate(t, words("train --device cpu --steps 1 --batch 1 --seq 8 --save-weights-only --data", text, "--model", randomModel(t, wide), "--out", base)...)
	run := words("train --device cpu --dry-run --lora 1 --batch 1 --seq 8 --data", text, "--model", base)
	mentions(t, slate(t, append(run, "--memory=3MiB")...), "frozen in bfloat16")
	refused(t, "the model needs at least 2.", append(run, "--memory=2MiB")...)
}
