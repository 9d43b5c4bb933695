package data

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/testenv"
)

// folderOf makes files that each hold their own name, or the start of a Parquet file.
func folderOf(names string) Source {
	folder := fstest.MapFS{}
	for _, name := range strings.Fields(names) {
		content := map[string]string{".jsonl": `{"text": "` + name + `"}`, ".json": "{}", ".parquet": "PAR1\x15\x00"}[extension(name)]
		if content == "" {
			content = name
		}
		folder[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return FS("set", folder)
}

func TestADatasetIsTrainedOnItsTrainSplit(t *testing.T) {
	tok := tokenizer.Bytes()
	for _, c := range []struct{ files, trained, evaluated, notice string }{
		{"README.md data/train-0.jsonl data/train-1.jsonl data/test-0.jsonl", "data/train-0.jsonl data/train-1.jsonl", "data/test-0.jsonl", "not on README.md, data/test-0.jsonl"},
		{"train/a.jsonl test/a.jsonl dev/a.jsonl train/dataset_info.json", "train/a.jsonl", "dev/a.jsonl", "evaluating on dev/a.jsonl"},
		{"wiki.train.txt wiki.valid.txt latest.txt", "latest.txt wiki.train.txt", "wiki.valid.txt", "training on latest.txt"},
		{"train.jsonl test.json", "train.jsonl", "", "nothing is evaluated"},
		{"README.md rows.jsonl", "rows.jsonl", "", "not on README.md"},
		{"README.md a_test.go train.go", "README.md a_test.go train.go", "", ""},
		{"faq.jsonl test.jsonl", "faq.jsonl test.jsonl", "", ""},
	} {
		corpus := testenv.Must(prepare(t, folderOf(c.files), tok, Options{Evaluate: true}))
		batches := testenv.Must(corpus.Batches(Plan{Batch: 1, Seq: 4}))
		var evaluated []int64
		for step := range batches.EvalSteps() {
			batch := testenv.Must(batches.Eval(step, 0, 1))
			if step == 0 {
				evaluated = batch.Inputs[:1:1]
			}
			evaluated = append(evaluated, batch.Targets[:batch.Count]...)
		}
		trained, notices := strings.Join(strings.Fields(show(corpus, tok)), " "), strings.Join(batches.Notices(), "\n")
		if trained != c.trained || strings.TrimSpace(tok.Decode(evaluated)) != c.evaluated || !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s: it trains on %q, evaluates on %q and says %q", c.files, trained, tok.Decode(evaluated), notices)
		}
	}
}

func TestACardIsNotTrainedOnInPlaceOfItsData(t *testing.T) {
	for _, files := range []string{"README.md data/train-0.parquet data/test-0.parquet", "README.md rows.parquet", "load.py train.parquet test.jsonl"} {
		_, err := prepare(t, folderOf(files), tokenizer.Bytes(), Options{})
		testenv.WantError(t, err, "a Parquet file")
	}
}
