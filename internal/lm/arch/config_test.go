package arch

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/testenv"
)

const llama3 = `"factor":32.0,"low_freq_factor":1.0,"high_freq_factor":4.0,"rope_type":"llama3"`

var accepted = []string{
	`{"model_type":"llama"}`,
	`{"model_type":"qwen2"}`,
	`{"model_type":"gpt2"}`,
	`{"model_type":"llama","rope_theta":500000.0,"head_dim":64,"rope_scaling":{` + llama3 + `,"original_max_position_embeddings":8192}}`,
	`{"model_type":"llama","rope_theta":5,"rope_parameters":{` + llama3 + `,"rope_theta":1e5},"dtype":"float16"}`,
	`{"model_type":"llama","rope_scaling":{"type":"linear","factor":2.0},"pad_token_id":-1,"mlp_bias":true}`,
	`{"model_type":"llama","rope_scaling":null,"rope_theta":100000,"attention_bias":true,"attention_dropout":0.25,
	  "num_key_value_heads":4,"tie_word_embeddings":true,"pad_token_id":2,"torch_dtype":"float16","rope_interleaved":false}`,
	`{"model_type":"qwen2","num_hidden_layers":2,"use_sliding_window":false,"sliding_window":32768,"max_window_layers":1,
	  "num_attention_heads":16,"num_key_value_heads":null,"rope_theta":1000000.0}`,
	`{"model_type":"gpt2","hidden_size":96,"n_inner":100,"scale_attn_by_inverse_layer_idx":true,"attn_pdrop":0.0}`,
	`{"model_type":"gpt2","scale_attn_weights":false,"tie_word_embeddings":false,"activation_function":"relu"}`,
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// sameFields leaves out the keys of the file, which are not exported.
func sameFields(a, b config.Model) bool {
	stops := slices.Equal(a.StopTokens, b.StopTokens)
	a.StopTokens, b.StopTokens = nil, nil
	return stops && bytes.Equal(testenv.Must(json.Marshal(a)), testenv.Must(json.Marshal(b)))
}

// countWeights counts the parameters that m describes, which takes in every size and bias.
func countWeights(m *config.Model) int {
	when := func(on bool, n int) int {
		if on {
			return n
		}
		return 0
	}
	gpt2 := m.Type == "gpt2"
	qkv, norm, up := (m.Heads+2*m.KVHeads)*m.HeadDim, m.Width+when(gpt2, m.Width), m.MLP+when(!gpt2, m.MLP)
	layer := m.Width*(qkv+m.Heads*m.HeadDim+up+m.MLP) + 2*norm +
		when(m.QKVBias, qkv) + when(m.OutBias, m.Width) + when(m.MLPBias, up+m.Width)
	return m.Layers*layer + norm + m.Width*(m.Vocab+when(!m.Tied, m.Vocab)+when(gpt2, m.Context))
}

func TestAgreesWithTransformers(t *testing.T) {
	testenv.Long(t)
	var models []*config.Model
	var dirs []string
	add := func(m *config.Model, text string) {
		models, dirs = append(models, m), append(dirs, folder(t, map[string]string{config.FileName: text}))
	}
	for _, text := range accepted {
		add(testenv.Must(Parse([]byte(text))), text)
	}
	originals := len(models)
	for _, m := range models {
		add(m, string(testenv.Must(m.JSON(dtype.BFloat16))))
	}
	for _, name := range PresetNames() {
		m := testenv.Must(Preset(name))
		add(m, string(testenv.Must(m.JSON(dtype.BFloat16))))
	}
	var facts []struct {
		Weights                      int
		DType                        string
		InitStd, Eps, Scale, Dropout float64
		PaddingRow                   *int
		Frequencies                  []float32
	}
	output := testenv.RunPython(t, string(testenv.Must(os.ReadFile("testdata/describe.py"))), dirs...)
	if err := json.Unmarshal(output, &facts); err != nil {
		t.Fatal(err)
	}
	near := func(a, b float32) bool { return math.Abs(float64(a/b)-1) < 1e-6 }
	for i, m := range models {
		want, padding := facts[i], config.NoToken
		if want.PaddingRow != nil {
			padding = *want.PaddingRow
		}
		if countWeights(m) != want.Weights || m.InitStd != want.InitStd || m.NormEps != want.Eps ||
			m.AttentionDropout != want.Dropout || m.PaddingRow != padding ||
			!near(float32(m.AttentionScale(m.Layers-1)), float32(want.Scale)) ||
			!slices.EqualFunc(m.InverseFrequencies(), want.Frequencies, near) ||
			i >= originals && want.DType != "torch.bfloat16" {
			t.Errorf("case %d: transformers builds %+v, with %d weights here", i, want, countWeights(m))
		}
		if resaved := testenv.Must(Load(filepath.Join(dirs[i], "resaved"))); !sameFields(*m, *resaved) {
			t.Errorf("case %d differs as transformers writes it", i)
		}
	}
}

func TestPresetsHaveTheRealModelsSizes(t *testing.T) {
	for name, want := range map[string]int{"tiny": 820_352, "smollm2-135m": 134_515_008, "llama-3.2-1b": 1_235_814_400} {
		if got := countWeights(testenv.Must(Preset(name))); got != want {
			t.Errorf("%s has %d weights, want %d", name, got, want)
		}
	}
	if _, err := Preset("huge"); err == nil || !strings.Contains(err.Error(), "tiny, smollm2-135m") {
		t.Errorf("got %v", err)
	}
}

func TestRefusesByName(t *testing.T) {
	for _, c := range []struct{ kind, keys, want string }{
		{"mistral", `"a":1`, `model_type is "mistral"`},
		{"llama", `"rope_scaling":{"type":"yarn","factor":2}`, `in rope_scaling, type is "yarn"`},
		{"llama", `"rope_parameters":{"rope_type":"dynamic"}`, "dynamic"},
		{"llama", `"rope_parameters":{"rope_type":"linear"}`, "factor is missing"},
		{"llama", `"rope_parameters":{"partial_rotary_factor":0.5}`, "partial_rotary_factor"},
		{"llama", `"partial_rotary_factor":0.5`, "partial_rotary_factor"},
		{"llama", `"hidden_act":"gelu"`, "hidden_act"},
		{"llama", `"sliding_window":128`, "sliding_window"},
		{"llama", "\"quantization_config\":{\n\"bits\":4}", "quantization_config"},
		{"llama", `"is_causal":false`, "is_causal"},
		{"llama", `"num_attention_heads":0`, "num_attention_heads"},
		{"llama", `"num_key_value_heads":5`, "num_key_value_heads"},
		{"llama", `"head_dim":7`, "head_dim"},
		{"llama", `"hidden_size":"big"`, "hidden_size"},
		{"llama", `"vocab_size":1000000000000`, "vocab_size"},
		{"llama", `"hidden_size":262144,"num_hidden_layers":4096`, "over the limit"},
		{"llama", `"pad_token_id":32000`, "pad_token_id"},
		{"llama", "\n\n\"a\":}", "line 3"},
		{"qwen2", `"use_sliding_window":true`, "use_sliding_window"},
		{"qwen2", `"layer_types":["full_attention","sliding_attention"]`, "sliding_attention"},
		{"gpt2", `"add_cross_attention":true`, "add_cross_attention"},
		{"gpt2", `"activation_function":"mish"`, "activation_function"},
		{"gpt2", `"pruned_heads":{"0":[1]}`, "pruned_heads"},
		{"gpt2", `"n_head":7`, "n_head"},
		{"gpt2", `"attn_pdrop":2`, "attn_pdrop"},
	} {
		_, err := Parse([]byte(`{"model_type":"` + c.kind + `",` + c.keys + `}`))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", c.keys, err, c.want)
		}
	}
}

func TestStopTokens(t *testing.T) {
	for generation, want := range map[string][]int{`{}`: {7}, `{"eos_token_id":0}`: {0}, `{"eos_token_id":[3,4]}`: {3, 4}} {
		dir := folder(t, map[string]string{config.FileName: "\uFEFF" + `{"model_type":"llama","eos_token_id":7}`, config.GenerationFileName: generation})
		if got := testenv.Must(Load(dir)).StopTokens; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", generation, got, want)
		}
	}
}

func TestSaveKeepsOtherKeys(t *testing.T) {
	dir := t.TempDir()
	if err := testenv.Must(Parse([]byte(`{"model_type":"gpt2","mine":[1]}`))).Save(dir, dtype.Float32); err != nil {
		t.Fatal(err)
	}
	var keys map[string]json.RawMessage
	testenv.Check(t, json.Unmarshal(testenv.Must(os.ReadFile(filepath.Join(dir, config.FileName))), &keys))
	if keys["mine"] == nil || string(keys["dtype"]) != `"float32"` {
		t.Errorf("saved %s", keys)
	}
}

// FuzzParse checks that whatever is accepted means the same once written.
func FuzzParse(f *testing.F) {
	for _, text := range accepted {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := Parse(data); err == nil && !sameFields(*m, *testenv.Must(Parse(testenv.Must(m.JSON(dtype.Float32))))) {
			t.Errorf("%s changed when written", data)
		}
	})
}
