package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/slate/slate/internal/lm/hub/hubtest"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

const inTransformers = `
import json, sys, torch
from transformers import BertModel, BertTokenizer
batch = BertTokenizer.from_pretrained(sys.argv[1])(sys.argv[2:], padding=True, truncation=True, max_length=256, return_tensors="pt")
with torch.no_grad():
    states = BertModel.from_pretrained(sys.argv[1])(**batch).last_hidden_state
mask = batch["attention_mask"].unsqueeze(-1)
print(json.dumps(torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1)).flatten().tolist()))
`

func TestEmbeddingsEqualThoseOfTransformers(t *testing.T) {
	sentences := []string{"A cat sits outside.", "", "Naïve café-goers don't read 漢字 😀", strings.Repeat("The tide comes in, and goes out again. ", 30)}
	dir := hubtest.Model(t, miniLM)
	var want []float64
	testenv.Check(t, json.Unmarshal(testenv.RunPython(t, inTransformers, append([]string{dir}, sentences...)...), &want))
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		testenv.Check(t, tensor.Run(d, func(s *tensor.Scope) error {
			vectors := testenv.Must(testenv.Must(loadEmbedder(t.Context(), s, dir)).embed(s, sentences))
			off := tensor.Item[float64](vectors.Sub(tensor.FromSlice(s, want, len(sentences), -1)).Abs().Max())
			if near := off <= 1e-5; !near {
				t.Fail()
			}
			t.Logf("the embeddings are within %.2g", off)
			return nil
		}))
	})
}
