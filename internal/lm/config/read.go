package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/internal/files"
)

// Load reads the config of the model in dir. As in transformers, the stop tokens of
// generation_config.json, if it has any, replace those of config.json.
func Load[F Format](dir string, formats map[string]func() F) (*Model, error) {
	path := filepath.Join(dir, FileName)
	data, err := files.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	m, err := Parse(data, formats)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	path = filepath.Join(dir, GenerationFileName)
	data, err = files.Read(path, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return nil, err
	}
	if err := m.ReadGeneration(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// ReadGeneration takes the stop tokens of a generation_config.json, if it has any.
func (m *Model) ReadGeneration(data []byte) error {
	r, err := newReader(data)
	if err != nil {
		return err
	}
	if r.Has("eos_token_id") {
		m.StopTokens = r.Tokens("eos_token_id", m.Vocab)
	}
	return r.err
}

// Parse reads the text of a config.json, in the format of its model_type.
func Parse[F Format](data []byte, formats map[string]func() F) (*Model, error) {
	r, err := newReader(data)
	if err != nil {
		return nil, err
	}
	m := &Model{Type: r.Text("model_type", "")}
	if format, ok := formats[m.Type]; ok {
		m.Format = format()
		m.Format.Read(r, m)
	} else {
		r.Reject("model_type", "Slate supports "+strings.Join(slices.Sorted(maps.Keys(formats)), ", "))
	}
	m.InitStd, m.keys = r.Number("initializer_range", 0.02, 0, 1), r.keys
	refuseUnsupported(r)
	if r.err != nil {
		return nil, r.err
	}
	if err := m.checkShape(); err != nil {
		return nil, err
	}
	return m, nil
}

// refuseUnsupported looks for the settings that transformers obeys in a model of any type.
func refuseUnsupported(r *Reader) {
	for _, setting := range []struct {
		key, what string
		on        func(key string) bool
	}{
		{"quantization_config", "quantized models", r.Has},
		{"quantization", "quantized models", r.Has},
		{"attention_chunk_size", "chunked attention", r.Has},
		{"use_bidirectional_attention", "attention in both directions", func(key string) bool { return r.Flag(key, false) }},
		{"pruned_heads", "pruned heads", func(key string) bool { return len(r.child(key)) > 0 }},
		{"per_layer_config", "layers that differ", func(key string) bool { return len(r.child(key)) > 0 }},
		{"add_cross_attention", "cross attention", func(key string) bool { return r.Flag(key, false) }},
		{"is_encoder_decoder", "encoders", func(key string) bool { return r.Flag(key, false) }},
		{"rope_interleaved", "interleaved RoPE", func(key string) bool { return r.Flag(key, false) }},
		{"is_causal", "attention in both directions", func(key string) bool { return !r.Flag(key, true) }},
	} {
		if setting.on(setting.key) {
			r.Reject(setting.key, "Slate does not support "+setting.what)
		}
	}
}
