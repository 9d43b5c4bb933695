// Package tokenizertest gives tests a small tokenizer that needs no download.
package tokenizertest

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/slate/slate/internal/lm/tokenizer"
)

// ChatML is a chat template for [Small].
const ChatML = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"

// Small returns a byte-level BPE with GPT-2's words, NFC, and a few merges. Its special tokens are
// <|start|>, <|end|> (the EOS) and <|bos|>, which Encode puts first. The chat template may be empty.
func Small(t testing.TB, template string) *tokenizer.Tokenizer {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(tokenizer.Bytes().Save(dir))
	saved, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	check(err)
	var base struct {
		Model struct{ Vocab map[string]int }
	}
	check(json.Unmarshal(saved, &base))
	for _, token := range []string{"Ġt", "he", "Ġthe", "ĠĠ", "ĊĊ", "Ġa"} {
		base.Model.Vocab[token] = len(base.Model.Vocab)
	}
	vocab, err := json.Marshal(base.Model.Vocab)
	check(err)
	files := map[string][]byte{
		"tokenizer.json":        bytes.Replace([]byte(description), []byte("VOCAB"), vocab, 1),
		"tokenizer_config.json": []byte(`{"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<|bos|>", "eos_token": "<|end|>"}`),
	}
	if template != "" {
		files["chat_template.jinja"] = []byte(template)
	}
	tok, err := tokenizer.Parse(files)
	check(err)
	return tok
}

const description = `{
  "added_tokens": [
    {"id": 262, "content": "<|start|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false},
    {"id": 263, "content": "<|end|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false},
    {"id": 264, "content": "<|bos|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}
  ],
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false},
  "post_processor": {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<|bos|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
    "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens": {"<|bos|>": {"id": "<|bos|>", "ids": [264], "tokens": ["<|bos|>"]}}
  },
  "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false},
  "model": {"type": "BPE", "vocab": VOCAB, "merges": ["Ġ t", "h e", "Ġt he", "Ġ Ġ", "Ċ Ċ", "Ġ a"]}
}`
