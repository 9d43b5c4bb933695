package data

import (
	"fmt"
	"math"
	"slices"
)

// Ignore is the target of a position that does not count in the loss.
const Ignore = -100

// maxBatchTokens limits Batch × Seq.
const maxBatchTokens = 1 << 30

// Plan says how to deal a corpus into batches.
type Plan struct {
	Batch   int     // rows in a step, over all ranks and all accumulation
	Seq     int     // tokens in a row
	Seed    uint64  // chooses the order of the training rows
	HeldOut float64 // the fraction kept from training, for evaluation
}

// Batch is some rows of a step. A row shorter than the sequence is padded at its end with input 0,
// which a causal model needs no mask for.
type Batch struct {
	Rows, Seq int
	Inputs    []int64 // Rows × Seq
	Targets   []int64 // the token after each input, or Ignore
	Count     int     // targets in these rows that are not Ignore
	StepCount int     // the same for all rows of the step, by which to divide the sum of the losses
}

// Batches deals a corpus. It has no state, and is safe for use by many goroutines.
type Batches struct {
	corpus      *Corpus
	heldIn      *Corpus // the same, or that of the split for evaluation
	plan        Plan
	train, held part
	notices     []string
}

// Batches splits the corpus by a plan. The result can be used until the corpus is closed.
func (c *Corpus) Batches(plan Plan) (*Batches, error) {
	switch {
	case plan.Batch < 1 || plan.Seq < 1 || plan.Batch > maxBatchTokens/plan.Seq:
		return nil, fmt.Errorf("a batch of %d × %d tokens is not possible: both must be at least 1, and their product at most %d: lower --batch or --seq",
			plan.Batch, plan.Seq, maxBatchTokens)
	case math.IsNaN(plan.HeldOut) || plan.HeldOut < 0 || plan.HeldOut >= 1:
		return nil, fmt.Errorf("cannot hold out %v of the data: give a fraction from 0 up to, but not including, 1", plan.HeldOut)
	}
	b := &Batches{corpus: c, heldIn: c, plan: plan, notices: slices.Clone(c.notices)}
	split := b.splitStream
	if c.Examples() > 0 {
		split = b.splitExamples
	}
	if err := split(); err != nil {
		return nil, err
	}
	if c.evaluation != nil {
		return b, b.holdAll(c.evaluation)
	}
	return b, nil
}

// Notices are lines that the user must be shown: the corpus's, and any about examples that were split.
func (b *Batches) Notices() []string { return b.notices }

// EpochRows is the number of rows that take training once through the data.
func (b *Batches) EpochRows() int64 { return b.train.windows() }

// Train returns rows first to first+rows-1 of a step. Steps count from 0. Each epoch deals
// every window once, in an order of its own, and a step may span the end of an epoch.
func (b *Batches) Train(step, first, rows int) (Batch, error) {
	n := b.train.windows()
	return b.deal(b.corpus, step, first, rows, func(position int64) (window, error) {
		key := mix(mix(b.plan.Seed) + uint64(position/n))
		return b.train.window(permute(position%n, n, key), key)
	})
}

// EvalSteps is the number of steps that cover the held-out part. It is 0 if nothing is held out.
func (b *Batches) EvalSteps() int {
	batch := int64(b.plan.Batch)
	return int((b.held.windows() + batch - 1) / batch)
}

// Eval is Train for the held-out part, in which each target occurs once. Rows past its end have no targets.
func (b *Batches) Eval(step, first, rows int) (Batch, error) {
	return b.deal(b.heldIn, step, first, rows, func(position int64) (window, error) {
		if position >= b.held.windows() {
			return window{}, nil
		}
		return b.held.window(position, 0)
	})
}

func (b *Batches) deal(from *Corpus, step, first, rows int, windowAt func(position int64) (window, error)) (Batch, error) {
	size, seq := b.plan.Batch, b.plan.Seq
	if step < 0 || step >= math.MaxInt/size || first < 0 || rows < 0 || first > size-rows {
		return Batch{}, fmt.Errorf("step %d has no %d rows from row %d: a step has %d", step, rows, first, size)
	}
	batch := Batch{Rows: rows, Seq: seq, Inputs: make([]int64, rows*seq), Targets: slices.Repeat([]int64{Ignore}, rows*seq)}
	for row := range size {
		w, err := windowAt(int64(step*size + row))
		if err != nil {
			return Batch{}, err
		}
		wanted := first <= row && row < first+rows
		if !wanted && from.Examples() == 0 {
			batch.StepCount += int(w.end - w.firstTarget) // in documents every token counts
			continue
		}
		ids, err := from.read(w.start, w.end)
		if err != nil {
			return Batch{}, err
		}
		context := int(w.firstTarget - w.start)
		count := countTargets(ids[context:])
		batch.StepCount += count
		if wanted {
			batch.Count += count
			batch.setRow(row-first, ids, context)
		}
	}
	return batch, nil
}

func countTargets(ids []int64) int {
	count := 0
	for _, id := range ids {
		if id >= 0 {
			count++
		}
	}
	return count
}

// setRow fills a row from tokens, of which the first few are only context.
func (b *Batch) setRow(row int, ids []int64, context int) {
	for i := 1; i < len(ids); i++ {
		at := row*b.Seq + i - 1
		b.Inputs[at] = max(ids[i-1], ^ids[i-1])
		if i >= context && ids[i] >= 0 {
			b.Targets[at] = ids[i]
		}
	}
}
