package tokenizer

import (
	"encoding/json"
	"fmt"
)

const bytesJSON = `{
  "version": "1.0",
  "added_tokens": [],
  "normalizer": null,
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false},
  "post_processor": null,
  "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false},
  "model": {"type": "BPE", "vocab": %s, "merges": []}
}
`

const bytesConfig = `{
  "tokenizer_class": "PreTrainedTokenizerFast",
  "model_input_names": ["input_ids", "attention_mask"],
  "clean_up_tokenization_spaces": false
}
`

// Bytes returns the tokenizer whose ids are the values of the text's bytes. It has no special tokens.
func Bytes() *Tokenizer {
	t := &Tokenizer{bytewise: true}
	vocab := make(map[string]int, len(byteRunes))
	for b, r := range byteRunes {
		vocab[string(r)] = b
		t.tokens = append(t.tokens, string([]byte{byte(b)}))
	}
	spelled, _ := json.Marshal(vocab) // a map of strings to integers always encodes
	t.files = map[string][]byte{
		tokenizerFile: fmt.Appendf(nil, bytesJSON, spelled),
		configFile:    []byte(bytesConfig),
	}
	return t
}

// IsBytes reports whether ids are the values of bytes, so that the text need not be UTF-8.
func (t *Tokenizer) IsBytes() bool { return t.bytewise }

// idsAreBytes knows the byte tokenizer again when it is loaded from its files.
func (t *Tokenizer) idsAreBytes() bool {
	model, ok := t.model.(*bpe)
	if !ok || model.letters != nil {
		return false
	}
	for b, id := range model.byteIDs {
		if int(id) != b {
			return false
		}
	}
	stages := len(t.normalizers) + len(t.splitters) + t.rawAdded.longest + t.normalizedAdded.longest
	return t.Size() == len(model.byteIDs) && stages == 0
}
