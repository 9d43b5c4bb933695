package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/internal/lm/train"
)

const defaultSteps = 300

// A flag of the recipe is a pointer, since what stands for it when it is left out depends on --model and --resume.
type trainCommand struct {
	Data     []string `group:"What to train" sep:"none" placeholder:"PATH" help:"Text, JSON Lines, CSV or Parquet, a folder of them, or a dataset on the hub as owner/name[:subset][:split]. May be repeated (default: Slate's own source)."`
	rowFlags `group:"What to train"`
	Preset   *string `group:"What to train" placeholder:"NAME" xor:"start" help:"Start from random weights, and read bytes as tokens: ${presets} (default: tiny)."`
	Model    *string `group:"What to train" placeholder:"NAME" xor:"start" help:"Fine-tune a model or an adapter, from a folder or by its name on the Hugging Face hub."`

	Batch       *int     `group:"How to train" placeholder:"N" help:"Sequences in a step (default: 16)."`
	Seq         *int     `group:"How to train" placeholder:"N" help:"The most tokens in a sequence (default: 128, or the longest prompt or chat up to 1024)."`
	Steps       *int     `group:"How to train" placeholder:"N" xor:"length" help:"Steps in the run (default: 300)."`
	Epochs      *float64 `group:"How to train" placeholder:"X" xor:"length" help:"Passes over the data, in place of --steps."`
	LR          *float64 `group:"How to train" placeholder:"X" name:"lr" help:"The peak learning rate (default: 3e-3, or with --model 5e-5, and 2e-4 for an adapter)."`
	Warmup      *int     `group:"How to train" placeholder:"N" help:"Steps over which the rate rises (default: a tenth of them, up to 1000)."`
	WeightDecay *float64 `group:"How to train" placeholder:"X" help:"The weight decay of matrices (default: 0.1)."`
	Clip        *float64 `group:"How to train" placeholder:"X" help:"The largest norm of the gradient; 0 turns clipping off (default: 1)."`
	Dropout     *bool    `group:"How to train" negatable:"" help:"Use the dropout in the model's config (default: true)."`
	HeldOut     *float64 `group:"How to train" placeholder:"X" help:"The fraction of the data to evaluate on and not train on (default: 0)."`
	EvalData    []string `group:"How to train" sep:"none" placeholder:"PATH" help:"Other data to evaluate on. May be repeated (default: a dataset's validation or test split)."`
	Seed        *uint64  `group:"How to train" placeholder:"N" help:"Decides the first weights, the order of the data and the dropout (default: 0)."`

	LoRA         *int     `group:"Lean training" placeholder:"RANK" name:"lora" help:"Freeze the weights, and train a LoRA adapter of this rank, such as 16. --out is then the adapter, as PEFT saves one."`
	LoRAAlpha    *float64 `group:"Lean training" placeholder:"X" name:"lora-alpha" help:"The adapter counts alpha/rank times (default: twice the rank)."`
	LoRADropout  *float64 `group:"Lean training" placeholder:"P" name:"lora-dropout" help:"The dropout of the adapter's inputs (default: 0)."`
	LoRATargets  *string  `group:"Lean training" placeholder:"NAMES" name:"lora-targets" help:"The linear layers to adapt, such as q_proj,v_proj (default: all but the output layer)."`
	quantizeFlag `group:"Lean training"`
	Optimizer    *string `group:"Lean training" placeholder:"NAME" enum:"adamw,adamw8bit" help:"${enum}. The second holds a weight, in bfloat16, and its state in 4.5 bytes in place of 12 (default: adamw)."`

	deviceFlags   `group:"Speed and memory"`
	Accumulate    *int `group:"Speed and memory" placeholder:"N" help:"Run each step's sequences in this many parts, in less memory (default: on a GPU as few as fit; with --model on the CPU, parts of 2048 tokens)."`
	Checkpointing bool `group:"Speed and memory" help:"Compute each layer again in the backward, in less memory."`
	Reuse         bool `group:"Speed and memory" default:"true" negatable:"" help:"Store gradients over dead activations. --reuse=false shows what that saves."`

	Out             string `group:"What to keep" placeholder:"DIR" help:"Save the model here. Without it nothing is saved."`
	SaveEvery       int    `group:"What to keep" placeholder:"N" default:"500" help:"Save every so many steps, as well as at the end and on Ctrl-C (default: ${default})."`
	SaveWeightsOnly bool   `group:"What to keep" help:"Make the last save the model alone, in bfloat16: a sixth of the size, but it cannot be trained on with --resume."`
	Resume          bool   `group:"What to keep" help:"Go on from the save in --out, if there is one."`
	EvalEvery       int    `group:"What to keep" placeholder:"N" default:"100" help:"Evaluate the held-out data every so many steps, and at the end (default: ${default})."`
	Log             string `group:"What to keep" placeholder:"FILE" help:"Write one line of JSON for each step."`
	Explain         string `group:"What to keep" placeholder:"FILE" help:"Report where the memory and time of one steady step go: .html, .txt, .json or .trace.json."`
	DryRun          bool   `group:"What to keep" help:"Only show the files, a few sequences with what is learned of them, and the memory needed."`
}

func (f *trainCommand) Run(ctx context.Context, to streams) error {
	return asRank(to, func(g *dist.Group, c *console.Console) error { return f.runIn(ctx, g, c) })
}

func (f *trainCommand) runIn(ctx context.Context, g *dist.Group, c *console.Console) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	o := train.Options{
		Group: g, Reuse: f.Reuse, Accumulate: given(f.Accumulate, 0), Checkpointing: f.Checkpointing,
		Out: f.Out, SaveEvery: f.SaveEvery, WeightsOnly: f.SaveWeightsOnly, DryRun: f.DryRun,
		EvalEvery: f.EvalEvery, Log: f.Log, Explain: f.Explain,
	}
	if f.Out != "" && g.Rank() == 0 && !f.DryRun {
		if o.Writer, err = savedir.Hold(f.Out); err != nil {
			return err
		}
		defer o.Writer.Release()
	}
	g.Barrier() // no rank reads the folder until it is held and whole
	if f.Resume {
		if o.Resume, err = train.ReadState(f.Out); err != nil {
			return err
		}
		if o.Resume == nil {
			c.Printf("note:  %s holds no save to resume, so the run starts at step 1", f.Out)
		}
	}
	if err := f.apply(&o, c); err != nil {
		return err
	}
	o.Recipe, o.Epochs, o.FitWarmup = f.recipe(o.Resume), given(f.Epochs, 0), f.Warmup == nil && o.Resume == nil
	o.FitLR, o.FitLoRADropout = f.LR == nil && o.Resume == nil, f.LoRADropout == nil && o.Resume == nil
	return train.Run(ctx, o, c)
}

// check refuses the flags whose values would otherwise be taken for their absence, and those that need another.
func (f *trainCommand) check() error {
	switch {
	case given(f.Epochs, 1) <= 0:
		return fmt.Errorf("--epochs is %v: give a number above 0", *f.Epochs)
	case f.Model != nil && *f.Model == "":
		return errors.New("--model is empty: give a folder or a name on the hub, or leave the flag out")
	case given(f.LoRAAlpha, 1) <= 0:
		return fmt.Errorf("--lora-alpha is %v: give a number above 0", *f.LoRAAlpha)
	case given(f.LoRATargets, "all") == "":
		return errors.New("--lora-targets is empty: name some layers, or leave the flag out")
	case f.Resume && f.Out == "":
		return errors.New("--resume goes on from the save in --out: give that too")
	case f.SaveWeightsOnly && f.Out == "":
		return errors.New("--save-weights-only saves into --out: give that too")
	}
	return cmp.Or(checkCount("seq", f.Seq), checkCount("accumulate", f.Accumulate), checkCount("lora", f.LoRA),
		checkPaths("data", f.Data), checkPaths("eval-data", f.EvalData))
}

// recipe lays the flags that were given over the saved recipe, or else over the defaults.
func (f *trainCommand) recipe(saved *train.State) train.Recipe {
	r := train.DefaultRecipe(given(f.Model, ""), given(f.Steps, defaultSteps))
	if saved != nil {
		r = saved.Recipe
	}
	if f.Data != nil {
		r.Data = f.Data
	}
	if f.EvalData != nil {
		r.EvalData = f.EvalData
	}
	r.Preset, r.Model = given(f.Preset, r.Preset), given(f.Model, r.Model)
	r.Batch, r.Seq, r.Steps = given(f.Batch, r.Batch), given(f.Seq, r.Seq), given(f.Steps, r.Steps)
	r.HeldOut, r.Seed = given(f.HeldOut, r.HeldOut), given(f.Seed, r.Seed)
	r.LR, r.Warmup, r.WeightDecay = given(f.LR, r.LR), given(f.Warmup, r.Warmup), given(f.WeightDecay, r.WeightDecay)
	r.Clip, r.Dropout = given(f.Clip, r.Clip), given(f.Dropout, r.Dropout)
	r.LoRA, r.LoRAAlpha, r.LoRADropout = given(f.LoRA, r.LoRA), given(f.LoRAAlpha, r.LoRAAlpha), given(f.LoRADropout, r.LoRADropout)
	r.LoRATargets, r.Quantize, r.Optimizer = given(f.LoRATargets, r.LoRATargets), given(f.Quantize, r.Quantize), given(f.Optimizer, r.Optimizer)
	return f.over(r)
}
