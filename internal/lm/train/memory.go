package train

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/units"
	"github.com/slate/slate/tensor"
)

// maxBatch limits a step that is split until it fits, since each of its parts counts the targets of all its rows.
const maxBatch = 1 << 20

const (
	cureForWeights = "the weights and the optimizer's state do not fit, so choose a smaller model or another --device"
	cureForStep    = "lower --batch or --seq, raise --accumulate, or add --checkpointing"
)

// checkFit refuses a run that cannot fit, before anything is allocated.
func (t *trainer) checkFit(s *tensor.Scope) error {
	weights, step := t.leastBytes()
	pass := fmt.Sprintf("a pass over %d × %d tokens", t.partRows(), t.length)
	if err := cmp.Or(model.Fit(s, weights, "the model", cureForWeights), model.Fit(s, step, pass, cureForStep)); err != nil {
		return err
	}
	if t.Batch > maxBatch {
		return fmt.Errorf("--batch is %d, over the limit of %d sequences in a step: lower it", t.Batch, maxBatch)
	}
	return nil
}

// leastBytes returns lower bounds on the memory of a step: with no activations, and with those of its largest part.
func (t *trainer) leastBytes() (weights, step float64) {
	const stateBytes, gradientBytes = 12, 4 // of a weight with its two moments, and of its gradient
	c := t.origin.Config
	count := model.CountWeights(c)
	weights, step = stateBytes*count, stateBytes*count+model.SavedBytes(c, t.Compute, t.partRows(), t.length, t.Dropout, t.Checkpointing)
	if !t.updatesInBackward() {
		weights += gradientBytes * count
	}
	return weights, step
}

// partRows returns the rows in this rank's largest part of a step.
func (t *trainer) partRows() int {
	start, end := t.share()
	return (end - start + t.Accumulate - 1) / t.Accumulate
}

// explainMemory turns running out of memory into advice about the flags.
func (t *trainer) explainMemory(err error) error {
	full, ok := errors.AsType[*tensor.MemoryError](err)
	if !ok {
		return err
	}
	cure := cureForStep
	if t.log == nil {
		cure = cureForWeights
	}
	return fmt.Errorf("out of memory on %s, which was asked for %s with %s in use: %s",
		t.Device, units.Bytes(full.Requested), units.Bytes(full.InUse), cure)
}
