package train

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/units"
	"github.com/slate/slate/tensor"
)

// maxBatch limits a step that is split until it fits, since the places of all its sequences are held at once.
const maxBatch = 1 << 20

const (
	cureForWeights = "the weights and the optimizer's state do not fit, so choose a smaller model or another --device"
	cureForStep    = "lower --batch or --seq, raise --accumulate, or add --checkpointing"
	cureForScoring = "lower --batch or --seq, or choose another --device"
)

// The bytes of a weight, of its two moments, and of its gradient.
const weightBytes, momentBytes, gradientBytes = 4, 8, 4

// checkFit refuses a run that cannot fit, before anything is allocated.
func (t *trainer) checkFit(s *tensor.Scope) error {
	weights, step := t.leastBytes()
	if t.Memory > 0 {
		if weights > float64(t.Memory) {
			return fmt.Errorf("--memory is %s, and the model needs at least %s before any activation: raise it, or choose a smaller model",
				units.Bytes(t.Memory), spellBytes(weights))
		}
		step = weights // the activations can be computed again
	}
	pass := fmt.Sprintf("a pass over %d × %d tokens", t.extent.rows, t.meanLength())
	return cmp.Or(model.Fit(s, weights, "the model", cureForWeights), model.Fit(s, step, pass, cureForStep))
}

// leastBytes returns lower bounds on the memory of a step: with no activations, and with those of its largest part.
func (t *trainer) leastBytes() (weights, step float64) {
	count := model.CountWeights(t.origin.Config)
	if t.scoring {
		return weightBytes * count, 0
	}
	weights = (weightBytes + momentBytes) * count
	step = weights + t.savedBytes()
	if !t.updatesInBackward() {
		weights += gradientBytes * count
	}
	return weights, step
}

// meanLength is that of the sequences in the largest part.
func (t *trainer) meanLength() int { return t.extent.tokens / max(t.extent.rows, 1) }

func (t *trainer) savedBytes() float64 {
	return model.SavedBytes(t.origin.Config, t.Compute, t.extent.rows, t.meanLength(), t.Checkpointing)
}

// likelyBytes estimates the peak of a step, which comes at the loss or at the end of the backward. held is what lasts between steps.
func (t *trainer) likelyBytes() (held, peak float64) {
	c, size, tokens := t.origin.Config, float64(t.Compute.Size()), float64(t.extent.tokens)
	count := model.CountWeights(c)
	if held = (weightBytes + momentBytes) * count; size < weightBytes {
		held += size * count
	}
	gradients := gradientBytes * count
	// The loss takes the logits a piece at a time, and the backward of a block has a few of its activations twice.
	piece := max(384<<20, 2048*float64(c.Vocab)*size)
	if t.Device.IsCPU() {
		piece = max(96<<20, 256*float64(c.Vocab)*size)
	}
	working := max(min(tokens*float64(c.Vocab)*size, piece), tokens*float64(2*c.Width+2*c.MLP)*size)
	atLoss := t.savedBytes() + working + gradientBytes*float64(c.Vocab)*float64(c.Width)
	switch {
	case t.extent.parts > 1 || t.Group.Size() > 1:
		return held, held + gradients + atLoss
	case t.updatesInBackward():
		return held, held + atLoss
	}
	return held, held + max(atLoss, gradients+working)
}

func (t *trainer) introduceMemory() {
	held, peak := t.likelyBytes()
	t.console.Printf("memory: about %s on %s, of which %s are the weights and the optimizer's state; the largest pass has %d tokens",
		spellBytes(peak), t.Device, spellBytes(held), t.extent.tokens)
	if t.Memory > 0 && peak > float64(t.Memory) {
		t.console.Printf("memory: to stay within %s, the run will compute some values again", units.Bytes(t.Memory))
	}
}

func spellBytes(n float64) string { return units.Bytes(int64(min(n, 1<<62))) }

// explainMemory turns running out of memory into advice about the flags.
func (t *trainer) explainMemory(err error) error {
	full, ok := errors.AsType[*tensor.MemoryError](err)
	if !ok {
		return err
	}
	cure := cureForStep
	switch {
	case t.scoring:
		cure = cureForScoring
	case t.log == nil:
		cure = cureForWeights
	}
	if t.Memory > 0 {
		cure += "; or raise --memory"
	}
	return fmt.Errorf("out of memory on %s, which was asked for %s with %s in use: %s",
		t.Device, units.Bytes(full.Requested), units.Bytes(full.InUse), cure)
}
