package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/lm/hub/hubtest"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

// request and answer are what testdata/follow.py reads and prints.
type request struct {
	Folders []string // each continues the prompt; the first also gives logits, and is trained
	Prompt  string
	Chat    bool
	Logits  string // where to write them
	Batches []data.Batch
	Rates   []float64
}

type answer struct {
	Texts  []string
	Losses []float64
}

// follow has transformers do as r says, and checks that slate generate writes the same texts.
func follow(t *testing.T, r request) (a answer) {
	r.Logits = filepath.Join(t.TempDir(), "logits")
	path := file(t, "request.json", string(testenv.Must(json.Marshal(r))))
	tensortest.Must(t, json.Unmarshal(testenv.RunPython(t, string(testenv.Must(os.ReadFile("testdata/follow.py"))), path), &a))
	onDevices(t, func(t *testing.T, device string) {
		for i, folder := range r.Folders {
			args := words("generate --temperature 0 --tokens 24 --prompt", r.Prompt, "--model", folder, device)
			if r.Chat {
				args = append(args, "--chat")
			}
			if got := slate(t, args...); got != a.Texts[i]+"\n" || a.Texts[i] == "" {
				t.Errorf("%s writes %q, and in transformers %q", folder, got, a.Texts[i])
			}
		}
	})
	sameLogits(t, r)
	return a
}

func sameLogits(t *testing.T, r request) {
	f := testenv.Must(safetensors.Open(r.Logits))
	defer func() { _ = f.Close() }()
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		ids := testenv.Must(f.Read(s, "ids"))
		m := testenv.Must(testenv.Must(model.Folder(r.Folders[0])).Build(s, ids.Size(1), dtype.Float32, 0))
		defer m.Release()
		off := tensor.Item[float64](m.Logits(m.Hidden(ids, model.Pass{})).Sub(testenv.Must(f.Read(s, "logits"))).Abs().Max())
		if near := off <= 1e-3; !near {
			t.Errorf("the logits are off by %g", off)
		}
		t.Logf("the logits are within %.2g", off)
	})
}

func TestPretrainedModelsFollowTransformers(t *testing.T) {
	testenv.Python(t)
	for name, chat := range map[string]bool{hubtest.DistilGPT2: false, hubtest.SmolLM2: true} {
		t.Run(filepath.Base(name), func(t *testing.T) {
			start, out, text := hubtest.Model(t, name), filepath.Join(t.TempDir(), "tuned"), opticks(t)
			log := trained(t, words("--steps 20 --batch 2 --seq 24 --dropout=false --precision float32 --model", start, "--data", text, "--out", out)...)

			corpus := testenv.Must(data.Prepare(t.Context(), data.Path(text), testenv.Must(model.Folder(start)).Tokenizer, data.Options{}))
			defer func() { _ = corpus.Close() }()
			batches := testenv.Must(corpus.Batches(data.Plan{Batch: 2, Seq: 24}))
			r := request{Folders: []string{start, out}, Prompt: "Why does a prism split white light into colours?", Chat: chat, Rates: column(log, "lr")}
			for step := range log {
				r.Batches = append(r.Batches, testenv.Must(batches.Train(step, 0, 2)))
			}
			follows(t, "fine-tuning", column(log, "loss"), follow(t, r).Losses, 1e-3)
		})
	}
}

func TestSavedPresetLoadsInTransformers(t *testing.T) {
	testenv.Python(t)
	out := filepath.Join(t.TempDir(), "out")
	slate(t, words("train --steps 40 --batch 4 --seq 48 --data", prose(t), "--out", out)...)
	follow(t, request{Folders: []string{out}, Prompt: "A slate is"})
}
