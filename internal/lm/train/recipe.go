package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/tensor"
)

// Recipe is all that decides what a run learns. It is saved with the run, and its JSON names are those of the flags.
type Recipe struct {
	Preset   string `json:"preset"`
	Model    string `json:"model"` // a folder or a name on the hub, in place of Preset
	Data     Paths  `json:"data"`  // empty for the text in the program
	EvalData Paths  `json:"eval-data"`

	Column       string `json:"column"` // of a table's rows
	Chat         bool   `json:"chat"`
	ChatTemplate string `json:"chat-template"`
	SkipBadRows  bool   `json:"skip-bad-rows"`

	Batch   int     `json:"batch"` // sequences in a step, however it is split
	Seq     int     `json:"seq"`   // 0 fits the data
	Steps   int     `json:"steps"`
	HeldOut float64 `json:"held-out"`
	Seed    uint64  `json:"seed"`

	LR          float64 `json:"lr"`
	Warmup      int     `json:"warmup"`
	WeightDecay float64 `json:"weight-decay"`
	Clip        float64 `json:"clip"` // 0 is none
	Dropout     bool    `json:"dropout"`
	Optimizer   string  `json:"optimizer"`

	LoRA        int     `json:"lora"`       // the rank; 0 trains all the weights, unless the model is an adapter
	LoRAAlpha   float64 `json:"lora-alpha"` // 0 follows the rank
	LoRADropout float64 `json:"lora-dropout"`
	LoRATargets string  `json:"lora-targets"` // with commas between; empty for all
	Quantize    string  `json:"quantize"`
}

// Paths name files, folders and datasets.
type Paths []string

// UnmarshalJSON also takes the one path, or the empty string, that a save of version 1 has.
func (p *Paths) UnmarshalJSON(text []byte) error {
	var one string
	if json.Unmarshal(text, &one) != nil {
		return json.Unmarshal(text, (*[]string)(p))
	}
	if *p = nil; one != "" {
		*p = Paths{one}
	}
	return nil
}

func defaultWarmup(steps int) int { return min(steps/10, 1000) }

// DefaultRecipe returns the recipe that trains the smallest preset or, if a model is named, that fine-tunes it.
func DefaultRecipe(pretrained string, steps int) Recipe {
	r := Recipe{Preset: "tiny", Batch: 16, Steps: steps, LR: 3e-3, Warmup: defaultWarmup(steps), WeightDecay: 0.1, Clip: 1, Dropout: true, Optimizer: AdamW}
	if pretrained != "" {
		r.Preset, r.Model, r.LR = "", pretrained, 5e-5
	}
	return r
}

// Options are a recipe, and how to carry it out. Apart from rounding, and the masks of dropout under
// another Accumulate or Group, nothing beyond the recipe changes the result.
type Options struct {
	Recipe
	Epochs    float64 // if not 0, sets Steps once the data is known
	FitWarmup bool    // and Warmup follows those
	// FitLR and FitLoRADropout let an adapter choose those.
	FitLR, FitLoRADropout bool

	Group         *dist.Group // the ranks that share the run; if nil, Run joins any job itself
	Device        tensor.Device
	Compute       dtype.DType // of the activations
	Reuse         bool
	Accumulate    int // the parts in which a step's sequences are run; 0 chooses
	Checkpointing bool
	Memory        int64 // the budget in bytes; 0 is none

	Out         string          // empty saves nothing
	Writer      *savedir.Writer // of Out, on rank 0, held since before Resume was read
	SaveEvery   int             // 0 saves only at the end
	WeightsOnly bool            // the last save is the model in bfloat16, which cannot be resumed
	DryRun      bool            // it only shows what it would do
	EvalEvery   int             // 0 evaluates only at the end
	Log         string
	Explain     string // where to write the memory report of one step
	Resume      *State // of the save in Out, to go on from
}

func (o *Options) check() error {
	for _, limit := range []struct {
		flag         string
		value, least float64
	}{
		{"batch", float64(o.Batch), 1}, {"seq", float64(o.Seq), 0}, {"steps", float64(o.Steps), 1}, {"accumulate", float64(o.Accumulate), 0},
		{"warmup", float64(o.Warmup), 0}, {"save-every", float64(o.SaveEvery), 0}, {"eval-every", float64(o.EvalEvery), 0},
		{"lr", o.LR, 0}, {"weight-decay", o.WeightDecay, 0}, {"clip", o.Clip, 0}, {"held-out", o.HeldOut, 0}, {"epochs", o.Epochs, 0},
		{"lora", float64(o.LoRA), 0}, {"lora-alpha", o.LoRAAlpha, 0}, {"lora-dropout", o.LoRADropout, 0},
	} {
		if limit.value < limit.least || math.IsNaN(limit.value) || math.IsInf(limit.value, 0) {
			return fmt.Errorf("--%s is %v: give a finite number that is at least %v", limit.flag, limit.value, limit.least)
		}
	}
	if o.Seq > model.MaxSequence {
		return fmt.Errorf("--seq is %d, over the limit of %d tokens in a sequence: lower it", o.Seq, model.MaxSequence)
	}
	if o.HeldOut > 0 && len(o.EvalData) > 0 {
		return errors.New("--held-out and --eval-data both say what to evaluate on: give one of them")
	}
	if o.Accumulate > o.Batch {
		return fmt.Errorf("--accumulate %d cannot split a --batch of %d: give at most that many parts", o.Accumulate, o.Batch)
	}
	if o.Resume != nil {
		return o.Resume.admits(o.Recipe)
	}
	return o.checkLoRA()
}

// admits refuses a recipe that would not continue the saved run. The number of steps may change,
// and so may what it is evaluated on, and the path of the data, which is known by its tokens.
func (st *State) admits(r Recipe) error {
	r.Steps, r.Data, r.EvalData = st.Recipe.Steps, st.Recipe.Data, st.Recipe.EvalData
	saved, given := reflect.ValueOf(st.Recipe), reflect.ValueOf(r)
	for i := range saved.NumField() {
		if !reflect.DeepEqual(saved.Field(i).Interface(), given.Field(i).Interface()) {
			flag := saved.Type().Field(i).Tag.Get("json")
			return fmt.Errorf("the saved run has --%s=%v, not %v: leave that flag out to resume it, or leave out --resume to start again",
				flag, saved.Field(i), given.Field(i))
		}
	}
	return nil
}
