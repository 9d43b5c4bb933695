package model

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Origin is what a model starts from, short of the weights themselves.
type Origin struct {
	Config    *config.Model
	Tokenizer *tokenizer.Tokenizer

	dir        string            // of the weights; empty for a preset
	companions map[string][]byte // read at the start, since a save may replace the folder that they came from
}

// Preset returns the origin of a model with random weights, which reads bytes as tokens.
func Preset(name string) (*Origin, error) {
	c, err := config.Preset(name)
	if err != nil {
		return nil, err
	}
	return &Origin{Config: c, Tokenizer: tokenizer.Bytes()}, nil
}

// Find returns the origin of the model in a folder or, failing that, on the hub.
func Find(ctx context.Context, client *hub.Client, name string) (*Origin, error) {
	if err := savedir.Recover(name); err != nil {
		return nil, err
	}
	dir, err := client.Resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	return Folder(dir)
}

// Folder returns the origin of the model in dir.
func Folder(dir string) (*Origin, error) {
	c, err := config.Load(dir)
	if err != nil {
		return nil, err
	}
	tok, err := tokenizer.Load(dir)
	if err != nil {
		return nil, err
	}
	if tok.Size() > c.Vocab {
		return nil, fmt.Errorf("%s: the tokenizer has %d tokens, but the model only %d: use the tokenizer that came with the model", dir, tok.Size(), c.Vocab)
	}
	o := &Origin{Config: c, Tokenizer: tok, dir: dir, companions: map[string][]byte{}}
	for _, name := range hub.CompanionFiles {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			o.companions[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return o, nil
}

// MaxPositions returns the longest sequence that the model can read at all.
func (o *Origin) MaxPositions() int {
	if o.Config.Type == config.GPT2 {
		return o.Config.Context
	}
	return math.MaxInt32
}

// Build makes the model, as [New] does. A preset's weights are drawn from seed.
func (o *Origin) Build(s *tensor.Scope, positions int, d dtype.DType, seed uint64) (*Model, error) {
	if o.dir == "" {
		return New(s, o.Config, positions, d, nn.Normal(tensor.NewGenerator(seed), o.Config.InitStd)), nil
	}
	m := New(s, o.Config, positions, d, tensor.Empty)
	if err := m.Load(s, o.dir); err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

// SaveCompanions writes the tokenizer and the settings of generation into dir.
func (o *Origin) SaveCompanions(dir string) error {
	for name, content := range o.companions {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o666); err != nil {
			return err
		}
	}
	return o.Tokenizer.Save(dir)
}
