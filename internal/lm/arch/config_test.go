package arch

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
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
	`{"model_type":"qwen3"}`, `{"model_type":"mistral"}`, `{"model_type":"gemma2"}`, `{"model_type":"gemma3_text"}`,
	`{"model_type":"phi3"}`, `{"model_type":"smollm3"}`, `{"model_type":"olmo2"}`, `{"model_type":"granite"}`,
	`{"model_type":"mistral","num_hidden_layers":2,"sliding_window":null,"head_dim":null}`,
	`{"model_type":"ministral","num_hidden_layers":2,"head_dim":128,"layer_types":["full_attention","sliding_attention"]}`,
	`{"model_type":"qwen2","use_sliding_window":true,"rope_scaling":{"type":"yarn","factor":4.0,"original_max_position_embeddings":8192}}`,
	`{"model_type":"gemma3_text","num_hidden_layers":4,"sliding_window_pattern":2,"rope_theta":5e5,"rope_local_base_freq":100.0,
	  "rope_scaling":{"rope_type":"linear","factor":8.0}}`,
	`{"model_type":"phi3","num_hidden_layers":1,"hidden_size":256,"partial_rotary_factor":0.75,"max_position_embeddings":131072,
	  "rope_scaling":{"type":"su","short_factor":[1,1.5,2],"long_factor":[3,4,5]}}`,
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

// sameFields compares all that was read, and leaves out the keys of the file.
func sameFields(a, b *config.Model) bool {
	return reflect.DeepEqual(a.Format, b.Format) && bytes.Equal(testenv.Must(json.Marshal(a)), testenv.Must(json.Marshal(b)))
}

func countWeights(m *config.Model) (count int) {
	for _, w := range Weights(m) {
		size := 1
		for _, n := range w.Shape {
			size *= n
		}
		count += size
	}
	return count
}

// Each config is read as transformers reads it, both as it was given and as Slate saves it.
func TestAgreesWithTransformers(t *testing.T) {
	testenv.Long(t)
	var models []*config.Model
	var dirs []string
	for _, text := range accepted {
		m := testenv.Must(Parse([]byte(text)))
		for _, text := range []string{text, string(testenv.Must(m.JSON(dtype.BFloat16)))} {
			models, dirs = append(models, m), append(dirs, folder(t, map[string]string{config.FileName: text}))
		}
	}
	var facts []struct {
		Shapes      map[string][]int
		DType       string
		Frequencies []float64
		Magnitude   float64
	}
	testenv.Check(t, json.Unmarshal(testenv.RunPython(t, string(testenv.Must(os.ReadFile("testdata/describe.py"))), dirs...), &facts))
	near := func(a, b float64) bool { return math.Abs(a/b-1) < 1e-6 }
	for i, m := range models {
		want, text, shapes := facts[i], accepted[i/2], map[string][]int{}
		for _, w := range Weights(m) {
			if !strings.Contains(w.Name, "layers.") && !strings.Contains(w.Name, "h.") || strings.Contains(w.Name, ".0.") {
				shapes[w.Name] = w.Shape
			}
		}
		if !reflect.DeepEqual(shapes, want.Shapes) {
			t.Errorf("%s has the weights %v, want %v", text, shapes, want.Shapes)
		}
		if m.RoPE != nil && (!slices.EqualFunc(m.RoPE.Frequencies(1), want.Frequencies, near) || !near(m.RoPE.Magnitude, want.Magnitude)) {
			t.Errorf("%s has the RoPE %+v, want %v times %v", text, m.RoPE, want.Frequencies, want.Magnitude)
		}
		if i%2 == 1 && want.DType != "torch.bfloat16" {
			t.Errorf("%s was saved as %s", text, want.DType)
		}
		// transformers spells out every default, and each layer's type.
		if resaved := testenv.Must(Load(filepath.Join(dirs[i], "resaved"))); !sameFields(m, resaved) {
			t.Errorf("%s is %s, but %s as transformers writes it", text, testenv.Must(json.Marshal(m)), testenv.Must(json.Marshal(resaved)))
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
		{"mixtral", `"a":1`, `model_type is "mixtral"`},
		{"llama", `"rope_scaling":{"type":"ntk","factor":2}`, `in rope_scaling, type is "ntk"`},
		{"llama", `"rope_scaling":{"type":"yarn","factor":-2}`, "factor is -2"},
		{"llama", `"rope_theta":1`, "rope_theta"},
		{"llama", `"vocab_size":null`, "vocab_size is null"},
		{"phi3", `"rope_scaling":{"type":"longrope","short_factor":[1],"long_factor":[1]}`, "short_factor is [1], but must be 48 numbers"},
		{"phi3", `"partial_rotary_factor":0.1`, "turns 9 elements"},
		{"mistral", `"sliding_window":0`, "sliding_window is 0"},
		{"mistral", `"layer_types":["full_attention"]`, "each of the 32 layers"},
		{"qwen3", `"num_hidden_layers":1,"layer_types":["linear_attention"]`, "linear_attention"},
		{"qwen3", `"rope_parameters":{"sliding_attention":{}}`, "one RoPE"},
		{"gemma2", `"attn_logit_softcapping":0`, "attn_logit_softcapping"},
		{"gemma3_text", `"use_bidirectional_attention":true`, "use_bidirectional_attention"},
		{"gemma3_text", `"rope_parameters":{"rope_theta":5}`, "under full_attention"},
		{"gemma3", `"quantization_config":{}`, "quantization_config"},
		{"smollm3", `"no_rope_layers":["a"]`, "no_rope_layers"},
		{"granite", `"logits_scaling":0`, "logits_scaling"},
		{"olmo2", `"sliding_window":4`, "sliding_window"},
		{"llama", `"rope_parameters":{"rope_type":"dynamic"}`, "dynamic"},
		{"llama", `"rope_parameters":{"rope_type":"linear"}`, "factor is missing"},
		{"llama", `"rope_parameters":{"partial_rotary_factor":0.5}`, "partial_rotary_factor"},
		{"llama", `"partial_rotary_factor":0.5`, "partial_rotary_factor"},
		{"llama", `"hidden_act":"mish"`, "hidden_act"},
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
		{"qwen2", `"num_hidden_layers":2,"layer_types":["full_attention","sliding_attention"]`, "no sliding window"},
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
		if m, err := Parse(data); err == nil && !sameFields(m, testenv.Must(Parse(testenv.Must(m.JSON(dtype.Float32))))) {
			t.Errorf("%s changed when written", data)
		}
	})
}
