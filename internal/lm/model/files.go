package model

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

// WeightsFile is the name under which Save writes the weights.
const WeightsFile = "model.safetensors"

// Save writes the config and the weights into dir, for transformers and for [Folder].
func Save(s *tensor.Scope, m *arch.Decoder, dir string) error {
	weights := arch.Weights(m.Config)
	if err := m.Config.Save(dir, weights[0].Param(m).DType()); err != nil {
		return err
	}
	return s.Do(func() error {
		tensors := map[string]*tensor.Tensor{}
		for _, w := range weights {
			tensors[w.Name] = w.Of(w.Param(m).Value(s))
		}
		return safetensors.WriteFile(filepath.Join(dir, WeightsFile), tensors, map[string]string{"format": "pt"})
	})
}

// weightsFile is the open weights of a folder, whose header fits a config.
type weightsFile struct {
	*safetensors.File
	dir       string
	weights   []arch.Weight
	names     []string // that the file has for them
	hasOutput bool     // although the config ties it to the embedding
}

func openWeights(dir string, c *config.Model) (*weightsFile, error) {
	file, err := safetensors.Open(dir)
	if err != nil {
		return nil, err
	}
	f := &weightsFile{File: file, dir: dir, weights: arch.Weights(c)}
	if err := f.match(c); err != nil {
		_ = f.Close() // it was only read
		return nil, err
	}
	return f, nil
}

// match finds each weight in the header, and refuses any other tensor.
func (f *weightsFile) match(c *config.Model) error {
	unused := map[string]bool{}
	for _, name := range f.Names() {
		unused[name] = true
	}
	for i, w := range f.weights {
		// A model that was saved without its output layer lacks the first part of each name.
		_, bare, _ := strings.Cut(w.Name, ".")
		candidates := []string{w.Name, bare}
		if i == 0 && c.Tied {
			candidates = append(candidates, arch.OutputName)
		}
		name := candidates[max(0, slices.IndexFunc(candidates, func(name string) bool { return unused[name] }))]
		if err := f.Check(name, dtype.Float32, w.Shape...); err != nil {
			return err
		}
		f.names = append(f.names, name)
		delete(unused, name)
	}
	for _, name := range f.Names() {
		if unused[name] && name != arch.OutputName && !isDerived(name) {
			return fmt.Errorf("%s has a tensor %q that its %s has no place for: the two are not of one model", f.dir, name, config.FileName)
		}
	}
	f.hasOutput = unused[arch.OutputName]
	return nil
}

// readInto overwrites the weights of a model that was built from the same config.
func (f *weightsFile) readInto(s *tensor.Scope, m *arch.Decoder) error {
	return s.Do(func() (err error) {
		for i, w := range f.weights {
			if s.Restore(w.Param(m), func(value *tensor.Tensor) { err = f.ReadInto(w.Of(value), f.names[i]) }); err != nil {
				return err
			}
		}
		if f.hasOutput {
			return f.checkTie(s, m)
		}
		return nil
	})
}

// isDerived knows the masks and tables that older versions of transformers saved among the weights.
func isDerived(name string) bool {
	return slices.ContainsFunc([]string{".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// checkTie refuses a file with an output layer of its own when the config says that there is none.
func (f *weightsFile) checkTie(s *tensor.Scope, m *arch.Decoder) error {
	embedding := f.weights[0].Param(m).Value(s)
	output := tensor.EmptyLike(embedding)
	if err := f.ReadInto(output, arch.OutputName); err != nil {
		return err
	}
	if tensor.Item[int](output.Ne(embedding).Sum()) != 0 {
		return fmt.Errorf("%s: %s differs from the embedding that it is tied to: set tie_word_embeddings to false in %s", f.dir, arch.OutputName, config.FileName)
	}
	return nil
}
