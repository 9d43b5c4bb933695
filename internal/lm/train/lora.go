package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/model"
)

// The values of --optimizer and of --quantize.
const (
	AdamW     = "adamw"
	AdamW8bit = "adamw8bit"
	NF4       = "nf4"
)

const (
	usualRank    = 16
	alphaPerRank = 2
	// adapterLR is the peak rate for a pretrained model's adapter, which starts from nothing.
	adapterLR = 2e-4
)

func newAdapter(c *config.Model, rank int) *config.Adapter {
	return config.NewAdapter(rank, alphaPerRank*float64(rank), 0, model.Projections(c))
}

// checkLoRA refuses what is wrong with the flags of an adapter, whatever the model.
func (o *Options) checkLoRA() error {
	switch {
	case o.LoRA > config.MaxRank:
		return fmt.Errorf("--lora is %d, over the limit of %d: the usual rank is %d", o.LoRA, config.MaxRank, usualRank)
	case o.LoRADropout >= 1:
		return fmt.Errorf("--lora-dropout is %v: give a probability below 1", o.LoRADropout)
	case o.LoRADropout > 0 && !o.Dropout && !o.FitLoRADropout:
		return errors.New("--no-dropout would turn --lora-dropout off: give one of them")
	}
	return nil
}

// planAdapter settles what is trained: all the weights, a new adapter, or the one that came with the model.
func (t *trainer) planAdapter() (err error) {
	t.origin.Quantize = t.Quantize == NF4
	switch {
	case t.scoring:
		return nil
	case t.origin.Adapter != nil:
		err = t.continueAdapter(t.origin.Adapter)
	case t.LoRA > 0 && t.Resume != nil:
		return fmt.Errorf("cannot resume: %s has lost its %s", t.Out, config.AdapterFileName)
	case t.LoRA > 0:
		t.origin.Adapter, err = t.newAdapter()
	case t.origin.Quantize:
		return fmt.Errorf("--quantize %s freezes the weights, which leaves nothing to train: add --lora %d", t.Quantize, usualRank)
	case t.LoRAAlpha != 0 || t.LoRADropout != 0 || t.LoRATargets != "":
		return fmt.Errorf("--lora-alpha, --lora-dropout and --lora-targets are settings of an adapter: add --lora %d", usualRank)
	default:
		return nil
	}
	if t.FitLR && t.Model != "" {
		t.LR = adapterLR
	}
	if err == nil && t.Model != "" && sameFile(t.origin.Base(), t.Out) {
		return fmt.Errorf("--out %s holds the base, which the adapter would replace: name another folder", t.Out)
	}
	return err
}

func (t *trainer) newAdapter() (*config.Adapter, error) {
	all := model.Projections(t.origin.Config)
	targets := all
	if t.LoRATargets != "" && t.LoRATargets != config.AllLinear {
		targets = strings.Split(strings.ReplaceAll(t.LoRATargets, " ", ""), ",")
	}
	for _, target := range targets {
		one := config.NewAdapter(t.LoRA, 0, 0, []string{target})
		if !slices.ContainsFunc(arch.Weights(t.origin.Config), func(w arch.Weight) bool { return w.Quantizable() && one.Adapts(w.Module()) }) {
			return nil, fmt.Errorf("--lora-targets has %q, which is no linear layer of this model's blocks: choose among %s", target, strings.Join(all, ", "))
		}
	}
	t.LoRAAlpha = cmp.Or(t.LoRAAlpha, alphaPerRank*float64(t.LoRA))
	return config.NewAdapter(t.LoRA, t.LoRAAlpha, t.LoRADropout, targets), nil
}

// continueAdapter takes the recipe's settings from an adapter, and refuses flags that say otherwise. Only its dropout may change.
func (t *trainer) continueAdapter(a *config.Adapter) error {
	refuse := func(flag string) error {
		return fmt.Errorf("%s is an adapter of rank %d and alpha %g, which the run trains further: leave out %s, or start a new adapter on the result of slate merge",
			t.Model, a.Rank, a.Alpha, flag)
	}
	switch {
	case t.LoRA != 0 && t.LoRA != a.Rank:
		return refuse("--lora")
	case t.LoRAAlpha != 0 && t.LoRAAlpha != a.Alpha:
		return refuse("--lora-alpha")
	case t.LoRATargets != "" && t.Resume == nil:
		return refuse("--lora-targets")
	case !t.FitLoRADropout:
		a.Dropout = t.LoRADropout
	}
	t.LoRA, t.LoRAAlpha, t.LoRADropout = a.Rank, a.Alpha, a.Dropout
	return nil
}

// frozenType returns the dtype for weights that are not trained: the shortest in which they compute as they would from their file.
func (t *trainer) frozenType() dtype.DType {
	if t.Compute.Size() == 2 {
		return t.Compute
	}
	return t.origin.StoredType()
}

// introduceWeights says what is trained, and how the rest is held, unless all is as usual.
func (t *trainer) introduceWeights() {
	f := t.footprint()
	stored := f.weightType().String()
	if f.quantized {
		stored = NF4 + " and " + stored
	}
	switch {
	case f.adapter != nil:
		t.console.Printf("lora:  rank %d, alpha %g, %s weights, on those of %s, frozen in %s",
			f.adapter.Rank, f.adapter.Alpha, console.Count(f.trained()), cmp.Or(t.origin.Base(), t.Preset), stored)
	case f.quantized:
		t.console.Printf("note:  the weights are held in %s", stored)
	case f.eightBit:
		t.console.Printf("note:  the weights are held in %s, and the optimizer's moments in 8 bits", stored)
	}
}
