// Package model finds the config, the tokenizer and the weights that a model starts from, and moves weights to and from transformers' files.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// maxCompanionBytes limits a file that Slate only copies into a save.
const maxCompanionBytes = 64 << 20

// Origin is what a model starts from, short of the weights' values. It keeps their file open until
// [Origin.Build] or [Origin.Close], so a save that replaces the folder meanwhile changes nothing.
type Origin struct {
	Config    *config.Model
	Tokenizer *tokenizer.Tokenizer

	weights    *weightsFile      // nil for a preset
	companions map[string][]byte // read at the start, since a save may replace the folder that they came from
}

// Preset returns the origin of a model with random weights, which reads bytes as tokens.
func Preset(name string) (*Origin, error) {
	c, err := arch.Preset(name)
	if err != nil {
		return nil, err
	}
	return &Origin{Config: c, Tokenizer: tokenizer.Bytes()}, nil
}

// Find returns the origin of the model in a folder or, failing that, on the hub. It lets accept see the origin, and refuse it, before
// any weights are downloaded. If the download fails and an older copy serves, accept sees that too.
func Find(ctx context.Context, client *hub.Client, name string, accept func(*Origin) error) (o *Origin, err error) {
	var acceptedDir, dir string
	var refusal error
	err = savedir.Read(ctx, name, func() (err error) {
		dir, err = client.ResolveIf(ctx, name, func(dir string) bool {
			if o, refusal = describe(dir); refusal == nil {
				acceptedDir, refusal = dir, accept(o)
			}
			return refusal == nil
		})
		switch {
		case err != nil:
			return cmp.Or(refusal, err)
		case dir == acceptedDir:
			o.weights, err = openWeights(dir, o.Config)
		default:
			o, err = Folder(dir)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// This may take long, so it waits until the folder's lock is released.
	if dir != acceptedDir {
		if err := accept(o); err != nil {
			o.Close()
			return nil, err
		}
	}
	if o.weights.foreign > 0 && client.Notice != nil {
		client.Notice(fmt.Sprintf("note:  only the part of %s that reads text is used; its %d other tensors are neither loaded nor saved", name, o.weights.foreign))
	}
	return o, nil
}

// Folder returns the origin of the model in dir, which nobody must be saving to.
func Folder(dir string) (*Origin, error) {
	o, err := describe(dir)
	if err == nil {
		o.weights, err = openWeights(dir, o.Config)
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

// describe reads all but the weights.
func describe(dir string) (*Origin, error) {
	c, err := arch.Load(dir)
	if err != nil {
		return nil, err
	}
	tok, err := tokenizer.Load(dir)
	if err != nil {
		return nil, err
	}
	if !fits(tok, c.Vocab) {
		return nil, fmt.Errorf("%s: the tokenizer has %d tokens, but the model only %d: use the tokenizer that came with the model", dir, tok.Size(), c.Vocab)
	}
	o := &Origin{Config: c, Tokenizer: tok, companions: map[string][]byte{}}
	for _, name := range hub.CompanionFiles {
		if slices.Contains(tokenizer.Files(), name) {
			continue
		}
		content, err := files.Read(filepath.Join(dir, name), maxCompanionBytes)
		if err == nil {
			o.companions[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return o, nil
}

// fits reports whether a model has all of a tokenizer's tokens, apart from special ones that
// nothing adds to a text. The Gemma 3 models that read no images lack the token for one.
func fits(tok *tokenizer.Tokenizer, vocab int) bool {
	prefix, suffix := tok.Affixes()
	eos, _ := tok.EOS()
	added, templates := slices.Concat(prefix, suffix, []int64{eos}), strings.Join(slices.Collect(maps.Values(tok.ChatTemplates())), " ")
	for id := int64(vocab); id < int64(tok.Size()); id++ {
		if !tok.IsSpecial(id) || slices.Contains(added, id) || strings.Contains(templates, tok.Decode([]int64{id})) {
			return false
		}
	}
	return true
}

// MaxSequence limits a length that a flag asks for. Positions beyond it are not whole numbers in RoPE's float32.
const MaxSequence = 1 << 24

// MaxPositions returns the longest sequence that the model can read at all.
func (o *Origin) MaxPositions() int { return arch.MaxPositions(o.Config) }

// Build makes the model, once, as [arch.New] does. A preset's weights are drawn from seed.
func (o *Origin) Build(s *tensor.Scope, positions int, d dtype.DType, seed uint64) (*arch.Decoder, error) {
	if o.weights == nil {
		return arch.New(s, o.Config, positions, d, nn.Normal(tensor.NewGenerator(seed), o.Config.InitStd)), nil
	}
	defer o.Close()
	m := arch.New(s, o.Config, positions, d, tensor.Empty)
	if err := o.weights.readInto(s, m); err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

// Close closes the file of the weights. It may be called again.
func (o *Origin) Close() {
	if o.weights != nil {
		_ = o.weights.Close() // it was only read
	}
}

// AddStops makes tokens end generation, here and in what is saved.
func (o *Origin) AddStops(ids []int64) error {
	c, before := o.Config, len(o.Config.StopTokens)
	for _, id := range ids {
		if !slices.Contains(c.StopTokens, int(id)) {
			c.StopTokens = append(c.StopTokens, int(id))
		}
	}
	if len(c.StopTokens) == before {
		return nil
	}
	var err error
	o.companions[config.GenerationFileName], err = c.GenerationJSON(o.companions[config.GenerationFileName])
	return err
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
