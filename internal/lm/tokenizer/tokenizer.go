// Package tokenizer turns text into token ids and back: as a model's tokenizer.json describes it ([Load]),
// by byte-level BPE, SentencePiece's BPE or WordPiece, or one token to a byte ([Bytes]).
//
// Text passes through the stages of Hugging Face's tokenizers, and gets the same ids: added tokens
// are picked out, the rest is normalized and split into words, and the model makes tokens of each word.
// A setting that is not supported is refused by name.
package tokenizer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	tokenizerFile = "tokenizer.json"
	configFile    = "tokenizer_config.json"
	specialFile   = "special_tokens_map.json"
	templateFile  = "chat_template.jinja"
)

// Files lists the files of a model that make up its tokenizer, beside its named templates. Only the first must exist.
func Files() []string { return []string{tokenizerFile, configFile, specialFile, templateFile} }

// Tokenizer is safe for use by many goroutines.
type Tokenizer struct {
	files     map[string][]byte // as they were read, for Save
	tokens    []string          // the bytes of each id
	bytewise  bool
	trimFirst func(string) string // takes the space that encoding added from the first token of a text; may be nil

	rawAdded        addedSet // found before normalizing
	normalizedAdded addedSet // found after it
	normalizers     []normalizer
	midNormalizers  []normalizer // for a part that continues a text, so without Prepend
	splitters       []splitter
	firstMark       string // goes before the first word of a text, unless that starts with it or a space
	model           model
	prefix, suffix  []int64

	named     map[string]addedToken // by the setting that names them, such as "eos_token"
	special   map[int64]bool
	templates map[string]string
}

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// EOS returns the token that ends a text, if there is one.
func (t *Tokenizer) EOS() (id int64, ok bool) {
	token, ok := t.named["eos_token"]
	return token.ID, ok
}

// BOS returns the token that begins a text, if there is one. Encode adds it only if it is among the affixes.
func (t *Tokenizer) BOS() (id int64, ok bool) {
	token, ok := t.named["bos_token"]
	return token.ID, ok
}

// IsSpecial reports whether id is a control token, which is usually not shown.
func (t *Tokenizer) IsSpecial(id int64) bool { return t.special[id] }

// NamedTokens returns the text of the special tokens by their settings' names, such as "eos_token".
func (t *Tokenizer) NamedTokens() map[string]string {
	texts := make(map[string]string, len(t.named))
	for name, token := range t.named {
		texts[name] = token.Content
	}
	return texts
}

// ChatTemplates returns the Jinja sources that lay out chats, by name. The caller must not change them.
func (t *Tokenizer) ChatTemplates() map[string]string { return t.templates }

// Affixes returns the tokens that Encode puts before and after a text. The caller must not change them.
func (t *Tokenizer) Affixes() (prefix, suffix []int64) { return t.prefix, t.suffix }

// Opening returns the prefix to put before a text, which is none if the text spells it already.
func (t *Tokenizer) Opening(text string) []int64 {
	if strings.HasPrefix(strings.TrimSpace(text), t.Decode(t.prefix)) {
		return nil
	}
	return slices.Clone(t.prefix)
}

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
	for _, name := range append(Files(), namedTemplateFiles(t.files)...) {
		fmt.Fprintf(hash, "%s %x\n", name, sha256.Sum256(t.files[name]))
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Save writes the tokenizer's files into an existing folder, for Load and for transformers.
func (t *Tokenizer) Save(dir string) error {
	for name, content := range t.files {
		path := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, content, 0o666)); err != nil {
			return fmt.Errorf("saving the tokenizer: %w", err)
		}
	}
	return nil
}
