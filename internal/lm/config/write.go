package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"

	"github.com/slate/slate/dtype"
)

// Save writes config.json into dir. See [Model.JSON].
func (m *Model) Save(dir string, weights dtype.DType) error {
	data, err := m.JSON(weights)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, FileName), data, 0o666)
}

// JSON returns a config.json, for old and current transformers, that describes m with weights saved in the given type.
// It has the keys of the file that m came from, whether Slate reads them or not, and spells out the family's defaults.
func (m *Model) JSON(weights dtype.DType) ([]byte, error) {
	if !weights.IsFloat() {
		return nil, fmt.Errorf("a model's weights cannot be %v", weights)
	}
	keys := maps.Clone(m.keys)
	set(keys, "dtype", weights.String())
	set(keys, "torch_dtype", weights.String())
	// These point at files of the original folder, which a save does not have.
	delete(keys, "auto_map")
	delete(keys, "transformers_weights")
	data, err := json.MarshalIndent(keys, "", "  ")
	return append(data, '\n'), err
}

// GenerationJSON returns a generation_config.json, which may be nil, with m's stop tokens in place of its own.
func (m *Model) GenerationJSON(original []byte) ([]byte, error) {
	keys := object{}
	if original != nil {
		r, err := newReader(original)
		if err != nil {
			return nil, err
		}
		keys = r.keys
	}
	for _, key := range []string{"bos_token_id", "pad_token_id"} { // transformers takes these from config.json only if there is no such file
		if original == nil && m.keys[key] != nil {
			keys[key] = m.keys[key]
		}
	}
	set(keys, "eos_token_id", m.StopTokens)
	delete(keys, "_from_model_config") // which would let config.json overrule it
	data, err := json.MarshalIndent(keys, "", "  ")
	return append(data, '\n'), err
}

// WeightType returns the half type that the config gives for its weights, or else float32.
func (m *Model) WeightType() dtype.DType {
	for _, key := range []string{"dtype", "torch_dtype"} {
		for _, d := range []dtype.DType{dtype.BFloat16, dtype.Float16} {
			if string(m.keys[key]) == strconv.Quote(d.String()) {
				return d
			}
		}
	}
	return dtype.Float32
}
