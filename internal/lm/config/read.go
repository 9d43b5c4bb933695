package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/slate/slate/internal/files"
)

// Load reads the config of the model in dir. As in transformers, the stop tokens of
// generation_config.json, if it has any, replace those of config.json.
func Load(dir string) (*Model, error) {
	path := filepath.Join(dir, FileName)
	data, err := files.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	m, err := Parse(data)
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
	if err := m.readGeneration(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func (m *Model) readGeneration(data []byte) error {
	r, err := newReader(data)
	if err != nil {
		return err
	}
	if r.has("eos_token_id") {
		m.StopTokens = r.tokens("eos_token_id", m.Vocab)
	}
	return r.err
}

// Parse reads the text of a config.json.
func Parse(data []byte) (*Model, error) {
	r, err := newReader(data)
	if err != nil {
		return nil, err
	}
	m := &Model{Type: Type(r.text("model_type", "")), keys: r.keys}
	switch m.Type {
	case Llama:
		m.readLlama(r)
	case Qwen2:
		m.readQwen2(r)
	case GPT2:
		m.readGPT2(r)
	default:
		r.reject("model_type", "Slate supports llama, qwen2 and gpt2")
	}
	m.InitStd = r.number("initializer_range", 0.02, 0, 1)
	refuseUnsupported(r)
	if r.err != nil {
		return nil, r.err
	}
	if err := m.checkShape(); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Model) readLlama(r *reader) {
	m.Vocab, m.MLP, m.Context = 32000, 11008, 2048
	m.readLlamaFamily(r)
	m.QKVBias = r.flag("attention_bias", false)
	m.OutBias = m.QKVBias
	m.MLPBias = r.flag("mlp_bias", false)
	m.BOSToken = r.token("bos_token_id", m.Vocab, 1)
	m.StopTokens = r.tokens("eos_token_id", m.Vocab, 2)
	// transformers' Llama ignores this key in training, but its KV cache obeys it.
	if r.has("sliding_window") {
		r.reject("sliding_window", "Slate does not support sliding windows")
	}
}

func (m *Model) readQwen2(r *reader) {
	m.Vocab, m.MLP, m.Context = 151936, 22016, 32768
	m.readLlamaFamily(r)
	if _, present := r.keys["num_key_value_heads"]; !present {
		m.KVHeads = 32
	}
	m.QKVBias = true
	m.BOSToken = r.token("bos_token_id", m.Vocab, NoToken)
	m.StopTokens = r.tokens("eos_token_id", m.Vocab)
	// The window applies from layer max_window_layers on, unless layer_types says where.
	windowed := r.flag("use_sliding_window", false) && !r.isNull("sliding_window")
	if windowed && !r.has("layer_types") && get(r, "max_window_layers", 28, "a whole number") < m.Layers {
		r.reject("use_sliding_window", "Slate does not support sliding windows")
	}
}

// readLlamaFamily finds the defaults that differ within the family already set in m.
func (m *Model) readLlamaFamily(r *reader) {
	m.Vocab = r.size("vocab_size", m.Vocab, maxVocab)
	m.Width = r.size("hidden_size", 4096, maxWidth)
	m.Layers = r.size("num_hidden_layers", 32, maxLayers)
	m.Heads = r.size("num_attention_heads", 32, maxHeads)
	m.KVHeads = r.size("num_key_value_heads", m.Heads, maxHeads)
	m.HeadDim = r.size("head_dim", m.Width/m.Heads, maxHeadDim)
	m.MLP = r.size("intermediate_size", m.MLP, maxWidth)
	m.Context = r.size("max_position_embeddings", m.Context, maxContext)
	m.NormEps = r.number("rms_norm_eps", 1e-6, 0, 1)
	m.Tied = r.flag("tie_word_embeddings", false)
	m.AttentionDropout = r.number("attention_dropout", 0, 0, 1)
	m.RoPE = readRoPE(r, m.Context)
	m.scaleByHeadDim = true

	m.Activation = SiLU
	if name := r.text("hidden_act", "silu"); name != "silu" && name != "swish" {
		r.reject("hidden_act", "Slate supports only silu in this model")
	}
	m.PaddingRow = NoToken
	if r.has("pad_token_id") {
		row := get(r, "pad_token_id", 0, "a token id")
		if row < -m.Vocab || row >= m.Vocab {
			r.reject("pad_token_id", "must be within vocab_size")
		}
		m.PaddingRow = (row + m.Vocab) % m.Vocab // as in PyTorch, -1 is the last row
	}
}

var gpt2Activations = map[string]Activation{
	"gelu_new": GELUTanh, "gelu_pytorch_tanh": GELUTanh, "gelu_fast": GELUTanh,
	"gelu": GELU, "gelu_python": GELU,
	"relu": ReLU,
}

// gpt2Aliases are the general names that transformers accepts, and prefers, for GPT-2's own.
var gpt2Aliases = map[string]string{
	"hidden_size":             "n_embd",
	"max_position_embeddings": "n_positions",
	"num_attention_heads":     "n_head",
	"num_hidden_layers":       "n_layer",
}

func (m *Model) readGPT2(r *reader) {
	for alias, key := range gpt2Aliases {
		if r.has(alias) {
			r.keys[key] = r.keys[alias]
		}
		delete(r.keys, alias)
	}
	m.Vocab = r.size("vocab_size", 50257, maxVocab)
	m.Width = r.size("n_embd", 768, maxWidth)
	m.Layers = r.size("n_layer", 12, maxLayers)
	m.Heads = r.size("n_head", 12, maxHeads)
	m.KVHeads, m.HeadDim = m.Heads, m.Width/m.Heads
	m.MLP = r.size("n_inner", 4*m.Width, maxWidth)
	m.Context = r.size("n_positions", 1024, maxContext)
	m.NormEps = r.number("layer_norm_epsilon", 1e-5, 0, 1)
	m.Tied = r.flag("tie_word_embeddings", true)
	m.QKVBias, m.OutBias, m.MLPBias = true, true, true
	m.AttentionDropout = r.number("attn_pdrop", 0.1, 0, 1)
	m.EmbeddingDropout = r.number("embd_pdrop", 0.1, 0, 1)
	m.ResidualDropout = r.number("resid_pdrop", 0.1, 0, 1)
	m.scaleByHeadDim = r.flag("scale_attn_weights", true)
	m.scaleByLayer = r.flag("scale_attn_by_inverse_layer_idx", false)
	m.PaddingRow = NoToken
	m.BOSToken = r.token("bos_token_id", m.Vocab, 50256)
	m.StopTokens = r.tokens("eos_token_id", m.Vocab, 50256)

	m.Activation = gpt2Activations[r.text("activation_function", "gelu_new")]
	if m.Activation == "" {
		r.reject("activation_function", "Slate supports gelu_new, gelu and relu in this model")
	}
}

// refuseUnsupported looks for the settings that transformers obeys in a model of any type.
func refuseUnsupported(r *reader) {
	for _, setting := range []struct {
		key, what string
		on        func(key string) bool
	}{
		{"quantization_config", "quantized models", r.has},
		{"quantization", "quantized models", r.has},
		{"attention_chunk_size", "chunked attention", r.has},
		{"pruned_heads", "pruned heads", func(key string) bool { return len(r.child(key)) > 0 }},
		{"per_layer_config", "layers that differ", func(key string) bool { return len(r.child(key)) > 0 }},
		{"add_cross_attention", "cross attention", func(key string) bool { return r.flag(key, false) }},
		{"is_encoder_decoder", "encoders", func(key string) bool { return r.flag(key, false) }},
		{"rope_interleaved", "interleaved RoPE", func(key string) bool { return r.flag(key, false) }},
		{"is_causal", "attention in both directions", func(key string) bool { return !r.flag(key, true) }},
		{"layer_types", "layers other than full_attention", func(key string) bool {
			types := get[[]string](r, key, nil, "a list of strings")
			return slices.ContainsFunc(types, func(t string) bool { return t != "full_attention" })
		}},
	} {
		if setting.on(setting.key) {
			r.reject(setting.key, "Slate does not support "+setting.what)
		}
	}
}
