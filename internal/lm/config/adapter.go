package config

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slate/slate/internal/files"
)

// The files of an adapter, as PEFT saves it.
const (
	AdapterFileName    = "adapter_config.json"
	AdapterWeightsName = "adapter_model.safetensors"
)

// MaxRank limits that of an adapter.
const MaxRank = 1 << 14

// AllLinear is the target that stands for every projection but the output layer.
const AllLinear = "all-linear"

// Adapter is the config of a LoRA adapter. A module is a projection under transformers' name, such as model.layers.0.mlp.up_proj.
type Adapter struct {
	Base, Revision string // a folder or a name on the hub, and which version of that
	Rank           int
	Alpha, Dropout float64

	stabilized        bool // the scale is alpha/√rank
	targets, excluded modules
	layers            []int // nil for all
	ranks, alphas     []override
	keys              object
}

// modules is a list of the ends of names, or else a pattern for a whole name.
type modules struct {
	ends    []string
	pattern *regexp.Regexp
}

func (m modules) has(module string) bool {
	if m.pattern != nil {
		return m.pattern.MatchString(module)
	}
	return slices.ContainsFunc(m.ends, func(end string) bool { return strings.HasSuffix("."+module, "."+end) })
}

// override is a number for the modules whose names end in a pattern.
type override struct {
	pattern *regexp.Regexp
	value   float64
}

// NewAdapter returns the config of an adapter for the modules whose names have these ends.
func NewAdapter(rank int, alpha, dropout float64, targets []string) *Adapter {
	a := &Adapter{Rank: rank, Alpha: alpha, Dropout: dropout, targets: modules{ends: targets}, keys: object{}}
	set(a.keys, "peft_type", "LORA")
	set(a.keys, "task_type", "CAUSAL_LM")
	set(a.keys, "bias", "none")
	set(a.keys, "inference_mode", true)
	set(a.keys, "target_modules", targets)
	return a
}

// LoadAdapter reads the config of the adapter in dir.
func LoadAdapter(dir string) (*Adapter, error) {
	path := filepath.Join(dir, AdapterFileName)
	data, err := files.Read(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	a, err := parseAdapter(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

// harmlessAdapterKeys are read, or change nothing once an adapter has been made. Any other must be off, since PEFT gains settings often.
var harmlessAdapterKeys = []string{
	"peft_type", "task_type", "base_model_name_or_path", "revision", "r", "lora_alpha", "lora_dropout", "use_rslora", "bias", "init_lora_weights",
	"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "rank_pattern", "alpha_pattern",
	"auto_mapping", "peft_version", "inference_mode", "fan_in_fan_out", "megatron_core", "qalora_group_size", "runtime_config", "eva_config", "ensure_weight_tying",
}

// plainStarts are the values of init_lora_weights that leave the base's weights as they are.
var plainStarts = []string{"true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`}

func parseAdapter(data []byte) (*Adapter, error) {
	r, err := newReader(data)
	if err != nil {
		return nil, err
	}
	for _, only := range [][2]string{{"peft_type", "LORA"}, {"task_type", "CAUSAL_LM"}, {"bias", "none"}} {
		if key, value := only[0], only[1]; r.Text(key, value) != value {
			r.Reject(key, "Slate supports only "+value)
		}
	}
	const mergeFirst = "Slate lacks that setting: merge the adapter into its base with PEFT's merge_and_unload"
	if r.Has("init_lora_weights") && !slices.Contains(plainStarts, string(r.keys["init_lora_weights"])) {
		r.Reject("init_lora_weights", mergeFirst)
	}
	for _, key := range slices.Sorted(maps.Keys(r.keys)) {
		off := slices.Contains([]string{"null", "false", "0", "{}", "[]", `""`}, strings.Join(strings.Fields(string(r.keys[key])), ""))
		if !off && !slices.Contains(harmlessAdapterKeys, key) {
			r.Reject(key, mergeFirst)
		}
	}
	a := &Adapter{
		Base: r.Text("base_model_name_or_path", ""), Revision: r.Text("revision", ""),
		Rank: r.Size("r", 8, MaxRank), Alpha: r.Number("lora_alpha", 8, -math.MaxFloat32, math.MaxFloat32), Dropout: r.Number("lora_dropout", 0, 0, 1),
		stabilized: r.Flag("use_rslora", false), targets: r.modules("target_modules"), excluded: r.modules("exclude_modules"),
		ranks: r.overrides("rank_pattern"), alphas: r.overrides("alpha_pattern"), keys: r.keys,
	}
	if !r.Has("target_modules") {
		r.Reject("target_modules", "must say which modules have an adapter")
	}
	if r.Has("layers_to_transform") && a.targets.pattern == nil {
		a.layers = r.Tokens("layers_to_transform", MaxLayers)
	}
	return a, r.err
}

func (r *Reader) pattern(key, text string) *regexp.Regexp {
	pattern, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		r.Reject(key, "Slate cannot follow that pattern: list the modules' names in its place")
	}
	return pattern
}

func (r *Reader) modules(key string) modules {
	if !r.Has(key) || r.keys[key][0] == '[' {
		return modules{ends: get[[]string](r, key, nil, "a list of names")}
	}
	text := r.Text(key, "")
	if strings.EqualFold(text, AllLinear) {
		text = `.*\..*` // the output layer's name has no dot
	}
	return modules{pattern: r.pattern(key, text)}
}

// overrides reads an object of patterns and numbers in its own order, since the first that matches counts.
func (r *Reader) overrides(key string) (list []override) {
	values := get[map[string]float64](r, key, nil, "an object of numbers")
	decoder := json.NewDecoder(strings.NewReader(string(r.keys[key])))
	for token, err := decoder.Token(); err == nil && len(values) > 0; token, err = decoder.Token() {
		if text, isKey := token.(string); isKey {
			list = append(list, override{r.pattern(key, `(.*\.)?(`+text+`)`), values[text]})
		}
	}
	return list
}

var layerNumber = regexp.MustCompile(`\.(\d+)\.`)

// Adapts reports whether a module has an adapter.
func (a *Adapter) Adapts(module string) bool {
	if !a.targets.has(module) || a.excluded.has(module) {
		return false
	}
	if len(a.layers) == 0 || slices.Contains(a.targets.ends, module) {
		return true
	}
	number := layerNumber.FindStringSubmatch(module)
	return number != nil && slices.ContainsFunc(a.layers, func(layer int) bool { return strconv.Itoa(layer) == number[1] })
}

// Of returns the rank of a module's adapter, and the factor of what that adds.
func (a *Adapter) Of(module string) (rank int, scale float64) {
	choose := func(list []override, usual float64) float64 {
		if i := slices.IndexFunc(list, func(o override) bool { return o.pattern.MatchString(module) }); i >= 0 {
			return list[i].value
		}
		return usual
	}
	size, alpha := min(max(choose(a.ranks, float64(a.Rank)), 1), MaxRank), choose(a.alphas, a.Alpha)
	if a.stabilized {
		return int(size), alpha / math.Sqrt(size)
	}
	return int(size), alpha / size
}

// Save writes the config into dir, with the keys of any file that it came from. transposed says that the base stores its matrices as [in, out].
func (a *Adapter) Save(dir string, transposed bool) error {
	keys := maps.Clone(a.keys)
	set(keys, "base_model_name_or_path", a.Base)
	if delete(keys, "revision"); a.Revision != "" {
		set(keys, "revision", a.Revision)
	}
	set(keys, "r", a.Rank)
	set(keys, "lora_alpha", a.Alpha)
	set(keys, "lora_dropout", a.Dropout)
	set(keys, "fan_in_fan_out", transposed)
	data, err := json.MarshalIndent(keys, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, AdapterFileName), append(data, '\n'), 0o666)
}
