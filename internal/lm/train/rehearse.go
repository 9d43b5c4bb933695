package train

import (
	"math/bits"

	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/tensor"
)

// rehearsedRows is how many of a run's first sequences are searched for passes of a new size.
const rehearsedRows = 1 << 16

// sizesVary reports whether a GPU would meet new shapes all through the run.
func (t *trainer) sizesVary() bool { return !t.Device.IsCPU() && t.corpus.Examples() > 0 }

// rehearse runs one pass of each size that lies ahead, and drops its gradient. So the kernels
// for those sizes are compiled before the first step ends, and a pass that cannot fit fails at once.
func (t *trainer) rehearse() error {
	batches, err := t.passesOfEachSize()
	if err != nil {
		return err
	}
	for _, batch := range batches {
		if err := t.s.Do(func() error {
			defer t.opt.ZeroGrad()
			loss := t.loss(batch, batch.Count, t.pass(0))
			if t.footprint().updatesInBackward() {
				return loss.Backward(tensor.OnGrad((*tensor.Param).ZeroGrad))
			}
			return loss.Backward()
		}); err != nil {
			return err
		}
	}
	return nil
}

// passesOfEachSize returns the passes whose tokens or targets are of a class that no earlier one has, apart from the very next step's.
func (t *trainer) passesOfEachSize() (batches []data.Batch, err error) {
	tokens, targets := map[int]bool{}, map[int]bool{}
	for number := t.done; number < t.Steps && (number-t.done)*t.Batch < rehearsedRows; number++ {
		step, err := t.batches.Train(number)
		if err != nil {
			return nil, err
		}
		for first, end := range t.parts(step) {
			batch, err := step.Rows(first, end)
			if err != nil {
				return nil, err
			}
			inputs, learned := sizeClass(len(batch.Inputs)), sizeClass(batch.Count)
			if number > t.done && (!tokens[inputs] || !targets[learned]) {
				batches = append(batches, batch)
			}
			tokens[inputs], targets[learned] = true, true
		}
	}
	return batches, nil
}

// sizeClass rounds a size up to 2ⁿ or 3·2ⁿ, as a GPU's kernels are compiled for.
func sizeClass(n int) int {
	n = arch.RoundSize(n)
	step := 1 << (bits.Len(uint(n-1)) - 2)
	return (n + step - 1) / step * step
}
