package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/slate/slate/hub"
	"github.com/slate/slate/lm/tokenizer"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

// maxTokens is where sentence-transformers cuts a text for this model.
const maxTokens = 256

// embedder may be used by many goroutines, each with a scope of its own.
type embedder struct {
	tokenizer *tokenizer.Tokenizer
	model     *bert
}

func loadEmbedder(ctx context.Context, s *tensor.Scope, name string) (*embedder, error) {
	dir, err := hub.Model(ctx, name)
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, "config.json"))
	if err != nil {
		return nil, err
	}
	var c config
	if err := json.Unmarshal(text, &c); err != nil {
		return nil, err
	}
	if c.Type != "bert" || c.Activation != "gelu" {
		return nil, fmt.Errorf("%s is a %s with %s, and this program runs only a bert with gelu", name, c.Type, c.Activation)
	}
	e := &embedder{model: newBERT(s, c)}
	if e.tokenizer, err = tokenizer.Load(ctx, dir); err != nil {
		return nil, err
	}
	return e, safetensors.Load(s, dir, e.model, safetensors.AllowExtra()) // the file also has a pooler, which is not used
}

// embed returns a vector of length 1 for each sentence: the mean of what the model gives for its tokens.
func (e *embedder) embed(s *tensor.Scope, sentences []string) (vectors *tensor.Tensor, err error) {
	var ids []int64
	var lengths []int
	for _, sentence := range sentences {
		tokens, err := e.tokenizer.Encode(sentence)
		if err != nil {
			return nil, err
		}
		if len(tokens) > maxTokens {
			tokens = append(tokens[:maxTokens-1], tokens[len(tokens)-1]) // the last is [SEP]
		}
		ids, lengths = append(ids, tokens...), append(lengths, len(tokens))
	}
	s.NoGrad(func() {
		vectors = s.Nest(func() *tensor.Tensor {
			var means []*tensor.Tensor
			for _, states := range e.model.forward(tensor.FromSlice(s, ids), lengths).Split(0, lengths...) {
				means = append(means, states.Mean(0))
			}
			all := tensor.Stack(0, means...)
			return all.Div(all.Square().Sum(1).Sqrt().Unsqueeze(1))
		})
	})
	return vectors, nil
}
