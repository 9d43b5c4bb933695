// Package train trains a language model: from a preset's random weights, or on from a pretrained model's.
//
// The batch, the learning rate and the masks of dropout are functions of the recipe and the step
// alone. So a run is resumed from its weights, its optimizer's moments and the number of steps done.
package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// trainer is one run.
type trainer struct {
	Options
	console   *console.Console
	log       *logFile
	explainer explainer

	origin  *model.Origin
	corpus  *data.Corpus
	batches *data.Batches
	length  int // of a row of the batches: Seq, or less if no example needs so much

	modes    []tensor.Option // of its scopes
	s        *tensor.Scope
	model    *arch.Decoder
	params   []*tensor.Param
	opt      *optim.Optimizer
	schedule optim.Cosine

	parallel   *dist.DataParallel
	stopAgreed bool // some rank was told to stop, and all know it

	done, saved int // steps that were taken, and that the last save holds
}

// ErrInterrupted says that a run was told to stop before its last step.
var ErrInterrupted = errors.New("interrupted")

// loop takes the steps that remain. When ctx ends it finishes the step in hand, and saves.
func (t *trainer) loop(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, t.writeReport()) }()
	meter := newMeter(t.s)
	for t.done < t.Steps && !t.stopping(ctx) {
		loss, tokens, err := t.step(ctx)
		if err != nil {
			return fmt.Errorf("step %d: %w", t.done+1, err)
		}
		if !isFinite(loss) {
			return t.diverged(fmt.Sprintf("the loss is not finite (%v) at step %d", loss, t.done+1))
		}
		t.done++
		if err := t.report(ctx, meter, meter.measure(t.done, loss, t.opt.LR(), tokens)); err != nil {
			return err
		}
		if t.explainer.report != nil && t.explainer.recorded == steadyStep {
			if err := meter.aside(t.writeReport); err != nil {
				return err
			}
		}
		if t.due(t.SaveEvery) {
			if err := meter.aside(t.save); err != nil {
				return err
			}
		}
	}
	if t.done < t.Steps {
		return t.interrupted()
	}
	return nil
}

// step trains on one batch. Reading the loss, at its very end, is all that waits for the device.
func (t *trainer) step(ctx context.Context) (loss float64, tokens int, err error) {
	s := t.s
	t.opt.SetLR(t.schedule.At(t.done))
	err = t.do(func() error {
		defer t.opt.ZeroGrad()
		total := tensor.Scalar(s, 0.0)
		for first, rows := range t.parts {
			batch, err := t.batches.Train(t.done, first, rows)
			if err != nil {
				return err
			}
			part := t.loss(batch, batch.StepCount, arch.Pass{Dropout: t.masks(first), Checkpoint: t.Checkpointing})
			if err := t.backward(part, first+rows); err != nil {
				return err
			}
			total.AddInPlace(part.Detach())
			tokens += batch.Rows * usedLength(batch)
		}
		if err := t.reduceIfIdle(); err != nil {
			return err
		}
		if t.Clip > 0 {
			optim.ClipGradNorm(s, t.params, t.Clip)
		}
		if err := t.opt.Step(s); err != nil {
			return err
		}
		loss, tokens = t.sumOverRanks(ctx, total, tokens)
		return nil
	})
	return loss, tokens, err
}

// loss returns the sum of the losses of a batch's targets, divided by count.
func (t *trainer) loss(batch data.Batch, count int, pass arch.Pass) *tensor.Tensor {
	return t.s.Nest(func() *tensor.Tensor {
		length := usedLength(batch)
		upload := func(ids []int64) *tensor.Tensor {
			packed := make([]int64, 0, batch.Rows*length)
			for row := range batch.Rows {
				packed = append(packed, ids[row*batch.Seq:][:length]...)
			}
			return tensor.FromSlice(t.s, packed, batch.Rows, length)
		}
		return t.model.Loss(upload(batch.Inputs), upload(batch.Targets), max(count, 1), pass)
	})
}

// usedLength returns how many positions of a batch must be run: the padding after the last target
// changes nothing.
func usedLength(batch data.Batch) int {
	length := 1
	for row := range batch.Rows {
		for end := batch.Seq; end > length; end-- {
			if batch.Targets[row*batch.Seq+end-1] != data.Ignore {
				length = end
			}
		}
	}
	return min(batch.Seq, roundLength(length))
}

// roundLength rounds up, so that a device meets few shapes.
func roundLength(length int) int {
	const multiple = 32
	return (length + multiple - 1) / multiple * multiple
}

// masks returns the generator for the dropout of this step's rows from first on, or nil if dropout is off.
func (t *trainer) masks(first int) *tensor.Generator {
	if !t.Dropout {
		return nil
	}
	return tensor.NewGenerator(rand.NewPCG(t.Seed, uint64(t.done*t.Batch+first)).Uint64())
}

// meanLoss returns the loss over some steps' batches, with no dropout and no gradient. It leaves out those after ctx ends.
func (t *trainer) meanLoss(ctx context.Context, steps int, deal func(step, first, rows int) (data.Batch, error)) (mean float64, err error) {
	err = t.s.Do(func() error {
		total, count := tensor.Scalar(t.s, 0.0), 0
		for step := 0; step < steps && ctx.Err() == nil; step++ {
			for first, rows := range t.parts {
				batch, err := deal(step, first, rows)
				if err != nil {
					return err
				}
				if count += batch.Count; batch.Count > 0 {
					t.s.NoGrad(func() { total.AddInPlace(t.loss(batch, 1, arch.Pass{}).Donate()) })
				}
			}
		}
		sum, count := t.sumOverRanks(ctx, total, count)
		mean = sum / float64(max(count, 1))
		return nil
	})
	return mean, err
}

// report adds the held-out loss to a step's line when that is due, and logs and shows the line.
func (t *trainer) report(ctx context.Context, meter *meter, r logLine) error {
	if t.batches.EvalSteps() > 0 && t.due(t.EvalEvery) {
		if err := meter.aside(func() error { return t.evaluate(ctx, &r) }); err != nil {
			return err
		}
	}
	r.Ranks = t.Group.Size()
	t.show(meter, r)
	return t.log.write(r)
}

func (t *trainer) evaluate(ctx context.Context, r *logLine) error {
	start := time.Now()
	loss, err := t.meanLoss(ctx, t.batches.EvalSteps(), t.batches.Eval)
	if err != nil || t.stopping(ctx) {
		return err
	}
	if !isFinite(loss) {
		return t.diverged(fmt.Sprintf("the held-out loss is not finite (%v) at step %d", loss, t.done))
	}
	r.evaluation = &evaluation{Loss: loss, Perplexity: min(math.Exp(loss), math.MaxFloat64), MS: milliseconds(time.Since(start))}
	return nil
}

// due reports whether the step just taken is the last, or a multiple of every.
func (t *trainer) due(every int) bool { return t.done == t.Steps || every > 0 && t.done%every == 0 }

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (t *trainer) diverged(what string) error {
	if t.saved > 0 {
		return fmt.Errorf("%s: lower --lr or --clip; %s still holds step %d", what, t.Out, t.saved)
	}
	return fmt.Errorf("%s: lower --lr or --clip", what)
}

func (t *trainer) interrupted() error {
	if t.Out == "" || t.done == 0 {
		return fmt.Errorf("%w after step %d, with nothing saved", ErrInterrupted, t.done)
	}
	if err := t.save(); err != nil {
		return err
	}
	return fmt.Errorf("%w after step %d, which is saved in %s: add --resume to go on", ErrInterrupted, t.done, t.Out)
}
