package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

const tide = `"messages": [{"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "Low."}]`

func TestATunedBaseModelStopsAtTheEndOfItsTurn(t *testing.T) {
	start, out := smallModel(t), filepath.Join(t.TempDir(), "out")
	template := strings.Replace(tokenizertest.ChatML, "<|end|>", "<|bos|>", 1) // a token that is not the EOS
	testenv.Check(t, os.WriteFile(filepath.Join(start, "chat_template.jinja"), []byte(template), 0o666))
	slate(t, words("train --device cpu --steps 60 --batch 1 --lr 0.01 --dropout=false --model", start, "--out", out, "--data", file(t, "a.jsonl", "{"+tide+"}"))...)
	end, _ := testenv.Must(tokenizer.Load(out)).BOS()
	if stops := testenv.Must(arch.Load(out)).StopTokens; !slices.Contains(stops, int(end)) {
		t.Errorf("the saved stops are %v", stops)
	}
	if text := slate(t, words("generate --device cpu --temperature 0 --chat --prompt Tide? --model", out)...); text != "Low.\n" {
		t.Errorf("it answers %q", text)
	}
}

func TestNamedTemplatesAreChosenAndSaved(t *testing.T) {
	start, out := smallModel(t), filepath.Join(t.TempDir(), "out")
	folder := filepath.Join(start, config.TemplateFolder)
	testenv.Check(t, os.Mkdir(folder, 0o777))
	templates := map[string]string{"tool_use": "{{ tools[0].name }}" + tokenizertest.ChatML, "rag": "{% never compiled %}"}
	for name, source := range templates {
		testenv.Check(t, os.WriteFile(filepath.Join(folder, name+".jinja"), []byte(source), 0o666))
	}
	args := words("train --device cpu --batch 1 --resume --model", start, "--out", out, "--data", file(t, "a.jsonl", `{"tools": [{"name": "almanac"}], `+tide+"}"))
	for _, steps := range []string{"--steps=1", "--steps=2"} {
		mentions(t, slate(t, append(args, steps)...), "almanac<|start|>user")
		saved := testenv.Must(tokenizer.Load(out)).ChatTemplates()
		if len(saved) != 3 || saved["rag"] != templates["rag"] {
			t.Errorf("the save has %q", saved)
		}
	}
}

func TestADatasetsOtherSplitIsEvaluated(t *testing.T) {
	dir, start := t.TempDir(), smallModel(t)
	put := func(name, content string) {
		testenv.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	other := strings.Replace(tide, "Low.", "It is high at noon.", 1)
	put("README.md", "A card.")
	put("train.jsonl", "{"+tide+"}")
	put("test.jsonl", "{"+other+"}")
	// With a rate of 0 the weights stay, so the held-out loss is the training loss of the test split.
	run := func(data string) logLine {
		return trained(t, words("--device cpu --steps 1 --batch 1 --seq 64 --lr 0 --dropout=false --model", start, "--data", data)...)[0]
	}
	got := run(dir)
	want := []float64{run(filepath.Join(dir, "train.jsonl"))["loss"], run(filepath.Join(dir, "test.jsonl"))["loss"]}
	follows(t, "the losses", []float64{got["loss"], got["val_loss"]}, want, 1e-5)
}
