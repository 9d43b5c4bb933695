package model

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/safetensors"
	"github.com/slate/slate/tensor"
)

// WeightsFile is the name under which Save writes the weights.
const WeightsFile = "model.safetensors"

// Save writes the config and the weights into dir, for transformers and for [Model.Load].
func (m *Model) Save(s *tensor.Scope, dir string) error {
	if err := m.Config.Save(dir, m.tokens.Weight.DType()); err != nil {
		return err
	}
	return s.Do(func() error {
		tensors := map[string]*tensor.Tensor{}
		for _, w := range m.Weights() {
			tensors[w.Name] = w.Of(w.Param.Value(s))
		}
		return safetensors.WriteFile(filepath.Join(dir, WeightsFile), tensors, map[string]string{"format": "pt"})
	})
}

// Load overwrites the weights with those in a model's folder, once it has checked that they all fit.
func (m *Model) Load(s *tensor.Scope, dir string) error {
	f, err := safetensors.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it was only read
	list, spare := m.storedWeights(f.Names())
	for _, w := range list {
		if err := f.Check(w.Name, w.Param.DType(), w.shape()...); err != nil {
			return err
		}
	}
	for _, name := range spare {
		if name != outputName && !isDerived(name) {
			return fmt.Errorf("%s has a tensor %q that its %s has no place for: the two are not of one model", dir, name, config.FileName)
		}
	}
	return s.Do(func() (err error) {
		for _, w := range list {
			if s.Restore(w.Param, func(value *tensor.Tensor) { err = f.ReadInto(w.Of(value), w.Name) }); err != nil {
				return err
			}
		}
		if slices.Contains(spare, outputName) {
			return m.checkTie(s, f, dir)
		}
		return nil
	})
}

// storedWeights is Weights under the names that a file has for them. It also returns the file's other names.
func (m *Model) storedWeights(names []string) (list []Weight, spare []string) {
	unused := map[string]bool{}
	for _, name := range names {
		unused[name] = true
	}
	list = m.Weights()
	for i, w := range list {
		// A model that was saved without its output layer lacks the first part of each name.
		_, bare, _ := strings.Cut(w.Name, ".")
		candidates := []string{w.Name, bare}
		if w.Param == m.output.Weight {
			candidates = append(candidates, outputName)
		}
		if at := slices.IndexFunc(candidates, func(name string) bool { return unused[name] }); at >= 0 {
			list[i].Name = candidates[at]
			delete(unused, candidates[at])
		}
	}
	return list, slices.DeleteFunc(names, func(name string) bool { return !unused[name] })
}

// isDerived knows the masks and tables that older versions of transformers saved among the weights.
func isDerived(name string) bool {
	return slices.ContainsFunc([]string{".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq"},
		func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// checkTie refuses a file with an output layer of its own when the config says that there is none.
func (m *Model) checkTie(s *tensor.Scope, f *safetensors.File, dir string) error {
	embedding := m.tokens.Weight.Value(s)
	output := tensor.EmptyLike(embedding)
	if err := f.ReadInto(output, outputName); err != nil {
		return err
	}
	if tensor.Item[int](output.Ne(embedding).Sum()) != 0 {
		return fmt.Errorf("%s: %s differs from the embedding that it is tied to: set tie_word_embeddings to false in %s", dir, outputName, config.FileName)
	}
	return nil
}
