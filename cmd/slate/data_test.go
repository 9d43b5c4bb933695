package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

// chats returns rows of uneven lengths.
func chats(first, end int) string {
	var rows strings.Builder
	for n := first; n < end; n++ {
		fmt.Fprintf(&rows, `{"messages": [{"role": "user", "content": "n%s"}, {"role": "assistant", "content": "%d%s"}]}`+"\n",
			strings.Repeat("?", n*5%11), n, strings.Repeat("!", n*n%23))
	}
	return rows.String()
}

func TestADatasetIsFetchedByItsName(t *testing.T) {
	start, dir := smallModel(t), t.TempDir()
	testenv.Check(t, os.CopyFS(dir, fstest.MapFS{
		"README.md":        {Data: []byte("---\nconfigs:\n- {config_name: en, data_dir: en}\n- {config_name: fr, data_dir: fr}\n---\nA card.")},
		"en/train-0.jsonl": {Data: []byte(chats(0, 3))}, "en/train-1.jsonl": {Data: []byte(chats(3, 5))}, "en/test.jsonl": {Data: []byte(chats(5, 7))},
		"fr/train.jsonl": {Data: []byte(chats(7, 9))}, "logo.png": {Data: []byte("\x89PNG\x00")},
	}))
	hub := serve(t, dir)
	with := func(flags string, more ...string) []string {
		return append(words("--device cpu --steps 2 --batch 2 "+flags, "--model", start), more...)
	}
	refused(t, `has the subsets "en", "fr"`, append(words("train"), with("--data owner/name")...)...)
	refused(t, "other/name does not exist, and as a dataset", append(words("train"), with("--data other/name")...)...)
	want := trained(t, with("", "--data", filepath.Join(dir, "en/train-0.jsonl"), "--data", filepath.Join(dir, "en/train-1.jsonl"),
		"--eval-data", filepath.Join(dir, "en/test.jsonl"))...)
	for _, offline := range []string{"0", "0", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		got := trained(t, with("--data owner/name:en")...)
		for _, field := range words("loss val_loss") {
			follows(t, field, column(got, field), column(want, field), 0)
		}
	}
	if got := hub.downloads(); want[1]["val_loss"] == 0 || !slices.Equal(got, words("README.md en/train-0.jsonl en/train-1.jsonl en/test.jsonl")) {
		t.Errorf("it downloaded %q, and logged %v", got, want[1])
	}
	testenv.Must(os.Stat(filepath.Join(os.Getenv("HF_HUB_CACHE"), "datasets--owner--name", "snapshots", servedCommit, "en", "test.jsonl")))
}

// With a rate of 0 the weights stay, so each example's loss can be taken alone.
func TestAStepOfExamplesIsTheSumOfEachAlone(t *testing.T) {
	start, data := smallModel(t), file(t, "a.jsonl", chats(0, 6))
	onDevices(t, func(t *testing.T, device string) {
		with := func(flags string) []logLine {
			return trained(t, words("--epochs 1 --lr 0 --dropout=false --precision float32 "+flags, device, "--model", start, "--data", data)...)
		}
		alone := logLine{}
		for _, line := range with("--batch 1") {
			alone["loss"] += line["loss"] * line["targets"]
			alone["targets"] += line["targets"]
			alone["tokens"] += line["tokens"]
		}
		// Each has 21 inputs beside its marks, and there are 31 question marks, and 32 exclamation marks.
		if alone["loss"] /= alone["targets"]; alone["tokens"] != 6*21+31+32 || alone["targets"] != 6*2+32 {
			t.Errorf("the examples alone add up to %v", alone)
		}
		alone["grad_norm"] = with("--batch 6 --accumulate 6")[0]["grad_norm"]
		for _, flags := range []string{"", "--clip 0", "--clip 0 --accumulate 2"} {
			log := with("--batch 6 " + flags)
			for field, want := range alone {
				follows(t, field+" with "+flags, column(log, field), []float64{want}, 1e-4)
			}
		}
	})
}

func TestEpochsSetTheStepsAndTheWarmUp(t *testing.T) {
	testenv.Unhurried(t)
	common := words("--device cpu --batch 2 --model", smallModel(t), "--data", file(t, "a.jsonl", chats(0, 20)))
	for epochs, steps := range map[string]string{"0.01": "1", "1.1": "11", "2.05": "21"} {
		got, want := trained(t, append(common, "--epochs", epochs)...), trained(t, append(common, "--steps", steps)...)
		follows(t, epochs+" epochs", column(got, "lr"), column(want, "lr"), 0)
	}
	out := append(words("train --resume --out", filepath.Join(t.TempDir(), "out")), common...)
	slate(t, append(out, "--epochs=0.2")...)
	mentions(t, slate(t, append(out, "--epochs=0.4")...), "resuming after step 2", "step 4/4")
	refused(t, "more than the 1 of --epochs 0.1", append(out, "--epochs=0.1")...)
}

func TestEvalGivesTheHeldOutLossOfTraining(t *testing.T) {
	start := smallModel(t)
	onDevices(t, func(t *testing.T, device string) {
		held := file(t, "held.jsonl", chats(4, 9))
		for _, c := range []struct{ train, eval []string }{
			{words("--data", file(t, "a.jsonl", chats(0, 4)), "--eval-data", held), words("--data", held)},
			{words("--seq 24 --held-out 0.03 --data", prose(t)), words("--seq 24 --held-out 0.03 --data", prose(t))},
		} {
			out := filepath.Join(t.TempDir(), "out")
			log := trained(t, append(words("--steps 2 --batch 3 --lr 0.01 --precision float32", device, "--model", start, "--out", out), c.train...)...)
			for model, want := range map[string]float64{start: log[0]["initial_val_loss"], out: log[1]["val_loss"]} {
				args, score := append(words("eval --precision float32", device, "--model", model), c.eval...), logLine{}
				testenv.Check(t, json.Unmarshal([]byte(slate(t, append(args, "--json")...)), &score))
				follows(t, "slate eval", []float64{score["loss"]}, []float64{want}, 1e-5)
				mentions(t, slate(t, args...), fmt.Sprintf("loss %.3f", float64(int(score["loss"]*1000+0.05))/1000), fmt.Sprint("over ", score["targets"], " tokens"))
			}
			if _, again := log[1]["initial_val_loss"]; again || log[1]["val_loss"] >= log[0]["initial_val_loss"] {
				t.Errorf("the log is %v", log)
			}
		}
	})
}

func TestADryRunShowsTheDataAndTouchesNothing(t *testing.T) {
	testenv.Unhurried(t)
	dir, first := t.TempDir(), file(t, "a.csv", "prompt,completion\nTide?,Low.\nbroken\n")
	hub, second := serve(t, smallModel(t)), file(t, "b,c.jsonl", chats(1, 2))
	output := slate(t, words("train --device cpu --dry-run --chat --skip-bad-rows --model owner/name --data", first, "--data", second,
		"--out", filepath.Join(dir, "out"), "--log", filepath.Join(dir, "log"))...)
	mentions(t, output, "read:  "+first, "read:  "+second, "skipped 1 bad row", "memory: about",
		"<|start|>user\nTide?<|end|>\n<|start|>assistant\n⟦Low.<|end|>⟧", "assistant\n⟦1!<|end|>⟧")
	if left := testenv.Must(fs.Glob(os.DirFS(dir), "*")); len(left) > 0 || slices.Contains(hub.downloads(), "model.safetensors") {
		t.Errorf("it wrote %q, and downloaded %q", left, hub.downloads())
	}
	refused(t, "out of memory", words("train --dry-run --device cpu --batch 1000000 --seq 1000 --data", prose(t))...)
}

func TestABaseModelIsGivenATemplate(t *testing.T) {
	base, instruct, pairs := smallModel(t), smallModel(t), file(t, "a.csv", "question,answer\nTide?,Low.\n")
	testenv.Check(t, os.Remove(filepath.Join(base, "chat_template.jinja")))
	serve(t, instruct)
	train := words("train --device cpu --chat --batch 1 --model", base, "--data", pairs)
	refused(t, "--chat-template", train...)
	for from, want := range map[string]string{
		"missing.jinja": "no such file", base: "no chat template", pairs: "does not show the answer", file(t, "a.jinja", "{% if %}"): "cannot be used",
	} {
		refused(t, want, append(train, "--chat-template", from)...)
	}
	const own = "<|start|>user\nTide?<|end|>\n<|start|>assistant\n⟦Low.<|end|>⟧"
	for from, want := range map[string]string{
		instruct: own, "owner/name": own, file(t, "a.jinja", "\uFEFF"+strings.ReplaceAll(tokenizertest.ChatML, "\n", "\r\n")): own,
		"chatml": "<|bos|><|im_start|>user\nTide?<|end|>\n<|im_start|>assistant\n⟦Low.<|end|>⟧",
	} {
		mentions(t, slate(t, append(train, "--dry-run", "--chat-template", from)...), "learned\n"+want)
	}

	// The save keeps the template, so the run goes on without the file.
	out, template := filepath.Join(t.TempDir(), "out"), file(t, "a.jinja", tokenizertest.ChatML)
	slate(t, append(train, "--steps=1", "--chat-template", template, "--out", out)...)
	testenv.Check(t, os.Remove(template))
	mentions(t, slate(t, words("train --device cpu --resume --steps 2 --out", out)...), "resuming after step 1")
	if got := testenv.Must(tokenizer.Load(out)).ChatTemplates(); got["default"] != tokenizertest.ChatML {
		t.Errorf("the save has the templates %q", got)
	}
}
