package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// onDevices runs test with the --device flag of each device.
func onDevices(t *testing.T, test func(t *testing.T, device string)) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		name, _, _ := strings.Cut(d.String(), ":")
		test(t, "--device="+name)
	})
}

func follows(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) <= tolerance }) {
		t.Errorf("%s: the losses are\n%v, want\n%v", what, got, want)
	}
}

func TestDefaultRunLearns(t *testing.T) {
	testenv.Long(t)
	onDevices(t, func(t *testing.T, device string) {
		log, mean := trained(t, device, "--data", opticks(t)), 0.0
		for _, line := range log[280:] {
			mean += line["loss"] / 20
		}
		if t.Logf("the mean loss of the last 20 steps is %.3f", mean); len(log) != 300 || mean > 1.75 {
			t.Errorf("want at most 1.75, after 300 steps and not %d", len(log))
		}
		for _, line := range log {
			flat := line["peak_bytes"] == log[0]["peak_bytes"] && line["in_use_bytes"] == log[0]["in_use_bytes"]
			if !flat || line["reused_bytes"] <= 0 || line["copied_bytes"] != 0 {
				t.Fatalf("after\n%v comes\n%v", log[0], line)
			}
		}
	})
}

func TestWhatARunShows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	mentions(t, slate(t, words("train --steps 3 --batch 2 --seq 8 --log", path)...),
		"Slate's own source", "nothing will be saved", "step 3/3", "loss", "tokens/s", "left", "sample:", "peak memory", "reused")
	for _, line := range readLog(t, path) {
		for _, field := range words("loss grad_norm tokens targets ms tokens_per_s peak_bytes reused_bytes reserved_bytes lr") {
			if line[field] <= 0 {
				t.Errorf("%s is missing from %v", field, line)
			}
		}
		if _, ok := line["copied_bytes"]; !ok || math.Abs(line["tokens_per_s"]*line["ms"]/1000-16) > 0.1 {
			t.Errorf("a step of 16 tokens logs %v", line)
		}
	}
}

func TestWaysToRunGiveTheSameLosses(t *testing.T) {
	testenv.Long(t)
	onDevices(t, func(t *testing.T, device string) {
		with := func(flags string) []logLine {
			return trained(t, words("--steps 5 --batch 6 --seq 64 --precision float32 "+flags, device)...)
		}
		exact := 0.0
		if device != "--device=cpu" {
			exact = 1e-4 // a GPU's atomic sums have no fixed order
		}
		plain := with("")
		losses, peak := column(plain, "loss"), plain[4]["peak_bytes"]
		follows(t, "again", column(with(""), "loss"), losses, exact)
		if slices.Equal(column(with("--seed 1"), "loss"), losses) {
			t.Error("another seed gives the same losses")
		}
		copying := with("--reuse=false")
		if follows(t, "--reuse=false", column(copying, "loss"), losses, exact); copying[4]["reused_bytes"] != 0 {
			t.Errorf("--reuse=false logs %v", copying[4])
		}
		for _, flag := range []string{"--checkpointing", "--accumulate 4"} {
			lean := with(flag)
			if follows(t, flag, column(lean, "loss"), losses, 1e-4); device == "--device=cpu" && lean[4]["peak_bytes"] >= peak {
				t.Errorf("%s peaks at %v bytes, and a plain run at %v", flag, lean[4]["peak_bytes"], peak)
			}
		}
		budget := 0.85 * peak
		within := with(fmt.Sprintf("--memory %.0f", budget))
		if follows(t, "--memory", column(within, "loss"), losses, exact); within[4]["peak_bytes"] > budget+1 {
			t.Errorf("a budget of %.0f bytes logs %v", budget, within[4])
		}
		unclipped := column(with("--clip 1e9"), "loss")
		for _, flags := range []string{"--clip 0", "--clip 0 --checkpointing"} {
			during := with(flags)
			if follows(t, flags, column(during, "loss"), unclipped, exact); during[4]["copied_bytes"] != 0 {
				t.Errorf("%s logs %v", flags, during[4])
			}
		}
		if slices.Equal(unclipped, losses) {
			t.Error("clipping changes nothing")
		}
	})
}

// A GPU is given each step before the last one's loss is read, unless a save is due between them.
func TestRunningAheadLogsWhatWaitingDoes(t *testing.T) {
	onDevices(t, func(t *testing.T, device string) {
		common := words("--steps 12 --batch 2 --seq 8 --precision float32 --model", smallModel(t), "--data", prose(t), device)
		for _, clip := range []string{"--clip=0", "--clip=1"} {
			with := func(flags ...string) []logLine { return trained(t, slices.Concat(common, flags)...) }
			ahead, waiting := with(clip, "--save-every=5"), with(clip, "--save-every=1")
			for _, field := range []string{"step", "loss", "grad_norm", "lr", "in_use_bytes"} {
				follows(t, clip+": "+field, column(ahead, field), column(waiting, field), 1e-3)
			}
			if len(ahead) != 12 || slices.Min(column(ahead, "grad_norm")) <= 0 || slices.Min(column(ahead, "ms")) <= 0 {
				t.Errorf("%s logs %v", clip, ahead)
			}
		}
		refused(t, "at step 2", slices.Concat([]string{"train", "--lr=1e30"}, common)...)
	})
}

func TestFineTuneOnChatsThenAnswer(t *testing.T) {
	testenv.Long(t)
	answers, rows := map[string]string{"sky": "blue", "grass": "it is green"}, ""
	for question, answer := range answers {
		rows += fmt.Sprintf(`{"messages": [{"role": "user", "content": %q}, {"role": "assistant", "content": %q}]}`+"\n", question, answer)
	}
	start, chats := smallModel(t), file(t, "chats.jsonl", strings.Repeat(rows, 20))
	onDevices(t, func(t *testing.T, device string) {
		with := func(flags string, more ...string) []logLine {
			return trained(t, append(words("--batch 5 --lr 0.01 "+flags, device, "--model", start, "--data", chats), more...)...)
		}
		// The rows have unequal numbers of targets, so a mean of the parts' means would differ.
		whole := column(with("--steps 4 --dropout=false --precision float32"), "loss")
		follows(t, "in parts", column(with("--steps 4 --dropout=false --precision float32 --accumulate 3 --seq 96"), "loss"), whole, 1e-4)
		if dropped := column(with("--steps 4 --precision float32"), "loss"); math.Abs(dropped[0]-whole[0]) < 1e-4 {
			t.Error("the config's dropout changes nothing")
		}

		out := filepath.Join(t.TempDir(), "tuned")
		for i, line := range with("--steps 150 --held-out 0.2 --eval-every 60", "--out", out) {
			loss, evaluated := line["val_loss"]
			if evaluated != (i == 59 || i == 119 || i == 149) || evaluated && math.Abs(line["val_perplexity"]-math.Exp(loss)) > 1e-9 || i == 149 && loss > 0.1 {
				t.Errorf("the log has %v", line)
			}
		}
		for question, answer := range answers {
			if got := slate(t, words("generate --chat --temperature 0 --prompt", question, "--model", out, device)...); got != answer+"\n" {
				t.Errorf("to %q it answers %q, want %q", question, got, answer)
			}
		}
	})
}

func TestGenerateFromAPreset(t *testing.T) {
	testenv.Unhurried(t)
	out := filepath.Join(t.TempDir(), "new", "model")
	slate(t, words("train --steps 1 --batch 1 --seq 8 --out", out, "--log", filepath.Join(out, "log"))...)
	with := func(flags string) string { return slate(t, words("generate --tokens 8 "+flags, "--model", out)...) }
	if first := with("--seed 1"); first != with("--seed 1") || first == with("--seed 2") {
		t.Error("the seed does not decide the text")
	}
	if greedy := with("--temperature 0 --prompt x"); greedy != with("--top-k 1 --prompt x") || greedy != with("--top-p 1e-9 --prompt x") {
		t.Error("one candidate does not give the greedy text")
	}
	refused(t, "no chat template", words("generate --chat --model", out)...)
}

func TestGenerateStopsAtTheLastPosition(t *testing.T) {
	var out, errs bytes.Buffer
	status := run(t.Context(), words("generate --temperature 0 --prompt", strings.Repeat("z", 90), "--model", smallModel(t)), streams{&out, &errs})
	if mentions(t, errs.String(), "after 6 tokens", "96 positions"); status != 0 {
		t.Errorf("the exit status is %d", status)
	}
}

func TestDivergingKeepsTheLastSave(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	common := words("train --device cpu --batch 2 --seq 8 --model", smallModel(t), "--data", prose(t), "--out", out)
	slate(t, append(common, "--steps=1")...)
	good := testenv.Must(os.ReadFile(filepath.Join(out, "model.safetensors")))
	for flags, want := range map[string]string{
		"--lr 1e30 --steps 5":                "at step 2",
		"--lr 1e30 --steps 5 --clip 0":       "at step 2",
		"--lr 1e30 --steps 5 --save-every 1": "after step 1",
		"--lr 1e39 --steps 1":                "after step 1",
	} {
		refused(t, want, append(common, words(flags)...)...)
		if !bytes.Equal(testenv.Must(os.ReadFile(filepath.Join(out, "model.safetensors"))), good) {
			t.Fatalf("%s replaced the save", flags)
		}
	}
}
