// Package tokenizer turns text into a model's token ids and back.
//
// It reads a model's tokenizer.json, and gives the ids that Hugging Face's tokenizers does: by byte-level BPE (GPT-2, Llama 3, Qwen),
// by SentencePiece's BPE with byte fallback (Llama 2, Mistral, Gemma), or by WordPiece (BERT). A setting that it lacks is refused by name.
package tokenizer

import (
	"context"

	"github.com/slate/slate/hub"
	client "github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/internal/lm/tokenizer"
)

// Tokenizer comes from [Load], or with a model. It is safe for use by many goroutines.
type Tokenizer tokenizer.Tokenizer

func (t *Tokenizer) inner() *tokenizer.Tokenizer { return (*tokenizer.Tokenizer)(t) }

// Load returns the tokenizer of a model, which is a folder or a name on the hub. It downloads no weights.
func Load(ctx context.Context, model string, opts ...hub.Option) (*Tokenizer, error) {
	var t *tokenizer.Tokenizer
	err := savedir.Read(ctx, model, func() error {
		dir, err := client.With(opts...).Tokenizer(ctx, model)
		if err == nil {
			t, err = tokenizer.Load(dir)
		}
		return err
	})
	return (*Tokenizer)(t), err
}

// Encode returns the ids of a whole text, with those that the tokenizer puts around one, such as BERT's [CLS] and [SEP].
// It neither pads nor truncates. Text that spells a special token becomes that token.
//
// The only error is a pattern in tokenizer.json that takes too long to match.
func (t *Tokenizer) Encode(text string) ([]int64, error) { return t.inner().Encode(text) }

// Append appends the ids of text to ids, with nothing around them.
func (t *Tokenizer) Append(ids []int64, text string) ([]int64, error) {
	return t.inner().Append(ids, text)
}

// Decode returns the text of ids, special tokens included. It passes over ids that it lacks, and writes U+FFFD for bytes that are not UTF-8.
func (t *Tokenizer) Decode(ids []int64) string { return t.inner().Decode(ids) }

// Size is one more than the largest id.
func (t *Tokenizer) Size() int { return t.inner().Size() }

// IsSpecial reports whether id is a control token, which is usually not shown.
func (t *Tokenizer) IsSpecial(id int64) bool { return t.inner().IsSpecial(id) }

// EOS returns the token that ends a text, if there is one.
func (t *Tokenizer) EOS() (id int64, ok bool) { return t.inner().EOS() }
