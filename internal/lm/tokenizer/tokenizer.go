// Package tokenizer turns text into token ids and back.
package tokenizer

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const (
	tokenizerFile = "tokenizer.json"
	configFile    = "tokenizer_config.json"
	specialFile   = "special_tokens_map.json"
	templateFile  = "chat_template.jinja"
)

// Files lists the files of a model that make up its tokenizer. Only the first must exist.
func Files() []string { return []string{tokenizerFile, configFile, specialFile, templateFile} }

// Tokenizer is safe for use by many goroutines.
type Tokenizer struct {
	files    map[string][]byte // as they were read, for Save
	tokens   []string          // the bytes of each id
	bytewise bool

	prefix, suffix []int64
	eos            []int64 // one id, or none
}

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// EOS returns the token that ends a text, if there is one.
func (t *Tokenizer) EOS() (id int64, ok bool) {
	if len(t.eos) == 0 {
		return 0, false
	}
	return t.eos[0], true
}

// Affixes returns the tokens that Encode puts before and after a text. The caller must not change them.
func (t *Tokenizer) Affixes() (prefix, suffix []int64) { return t.prefix, t.suffix }

// Encode returns the ids of a whole text, between the tokenizer's affixes.
func (t *Tokenizer) Encode(text string) ([]int64, error) {
	ids, err := t.Append(slices.Clone(t.prefix), text)
	if err != nil {
		return nil, err
	}
	return append(ids, t.suffix...), nil
}

// Fingerprint is the same for tokenizers that were made from the same files.
func (t *Tokenizer) Fingerprint() string {
	hash := sha256.New()
	for _, name := range Files() {
		fmt.Fprintf(hash, "%s %x\n", name, sha256.Sum256(t.files[name]))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Save writes the tokenizer's files into an existing folder, for Load and for transformers.
func (t *Tokenizer) Save(dir string) error {
	for name, content := range t.files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			return fmt.Errorf("saving the tokenizer: %w", err)
		}
	}
	return nil
}

// Append appends the ids of text, with no affixes.
func (t *Tokenizer) Append(ids []int64, text string) ([]int64, error) {
	for i := range len(text) {
		ids = append(ids, int64(text[i]))
	}
	return ids, nil
}

// Cut returns a place at which text can be cut without changing its tokens.
func (t *Tokenizer) Cut(text []byte) int { return len(text) }
