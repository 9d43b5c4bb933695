// Package train trains a language model: from a preset's random weights, or on from a pretrained model's.
//
// The batch, the learning rate and the masks of dropout are functions of the recipe and the step
// alone. So a run is resumed from its weights, its optimizer's moments and the number of steps done.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/option"
	"github.com/slate/slate/lm"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// trainer is one run.
type trainer struct {
	Options
	console   *console.Console
	log       *logFile
	explainer explainer

	files   *lm.Files
	origin  *model.Origin   // what those say, to plan with
	adapter *config.Adapter // theirs or a new one; nil if all the weights are trained
	corpus  *data.Corpus
	batches *data.Batches
	length  int            // of the longest sequence: Seq, or less if no example needs so much
	extents map[int]extent // by fit.parts
	extent  extent         // with the parts that were chosen
	fit     fit
	scoring bool // it only evaluates

	s        *tensor.Scope
	model    *lm.Model
	params   []*tensor.Param
	opt      *optim.Optimizer
	schedule optim.Cosine

	parallel   *dist.DataParallel
	stopAgreed bool // some rank was told to stop, and all know it

	done, saved      int // steps that were taken, and that the last save holds
	savedWeightsOnly bool
}

// ErrInterrupted says that a run was told to stop before its last step.
var ErrInterrupted = errors.New("interrupted")

// loop takes the steps that remain. When ctx ends it finishes the step in hand, and saves.
func (t *trainer) loop(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, t.writeReport()) }()
	initial, err := t.evaluateStart(ctx)
	if err != nil {
		return err
	}
	meter := newMeter(t.s)
	if t.sizesVary() {
		if err := t.rehearseSizes(); err != nil {
			return err
		}
	}
	results := newResults(t.s)
	var running *outcome
	for t.done < t.Steps && !t.stopping(ctx) {
		next, err := t.step(ctx, results[t.done%2])
		if err != nil {
			return cmp.Or(t.finish(ctx, meter, running), fmt.Errorf("step %d: %w", t.done+1, err))
		}
		t.done++
		next.line.Step, next.line.InitialLoss, initial = t.done, initial, nil
		next.line = meter.queued(next.line)
		if err := t.finish(ctx, meter, running); err != nil {
			return err
		}
		if running = next; !t.mayRunAhead(meter) {
			if running, err = nil, t.finish(ctx, meter, next); err != nil {
				return err
			}
		}
	}
	if err := t.finish(ctx, meter, running); err != nil {
		return err
	}
	if t.done < t.Steps {
		return t.interrupted()
	}
	return t.save() // a resumed run may have had no step left
}

// evaluateStart returns the held-out loss before the first step, if the run has one to take.
func (t *trainer) evaluateStart(ctx context.Context) (*float64, error) {
	if t.done > 0 {
		return nil, nil
	}
	e, err := t.evaluate(ctx)
	if e == nil {
		return nil, err
	}
	t.showEvaluation(e)
	return &e.Loss, nil
}

// step trains on one batch, and leaves its loss and its gradient's norm in results. With one rank it does not wait for the device.
func (t *trainer) step(ctx context.Context, results *tensor.Tensor) (*outcome, error) {
	step, err := t.batches.Train(t.done)
	if err != nil {
		return nil, err
	}
	o := new(outcome)
	line := &o.line
	if line.Targets, err = step.Count(); err != nil {
		return nil, err
	}
	line.Tokens, line.LR = step.Tokens(0, t.Batch), t.schedule.At(t.done)
	t.opt.SetLR(line.LR)
	err = t.do(func() error {
		defer t.opt.ZeroGrad()
		total := results.ZeroInPlace().Select(0, 0)
		norm, stop := t.newNorm()
		defer stop()
		_, last := t.share()
		for first, end := range t.parts(step) {
			batch, err := step.Rows(first, end)
			if err != nil {
				return err
			}
			part := t.trainingLoss(batch, line.Targets, first)
			if err := t.backward(part, end == last); err != nil {
				return err
			}
			total.AddInPlace(part.Detach())
		}
		if err := t.update(&norm); err != nil {
			return err
		}
		if t.Group.Size() > 1 {
			line.Loss, _ = t.sumOverRanks(ctx, total, 0)
		}
		norm.copyTo(results.Select(0, 1))
		o.read = core.ReadLater(results)
		return nil
	})
	if err == nil {
		o.ended, err = core.Stamp(t.s)
	}
	return o, err
}

// firstRow returns the first sequence of a step.
func (t *trainer) firstRow(number int) (data.Batch, error) {
	step, err := t.batches.Train(number)
	if err != nil {
		return data.Batch{}, err
	}
	return step.Rows(0, 1)
}

// trainingLoss returns the sum of the losses of this step's rows from first on, which are a batch, divided by count.
func (t *trainer) trainingLoss(batch data.Batch, count, first int, opts ...lm.LossOption) *tensor.Tensor {
	var masks *tensor.Generator
	if t.Dropout {
		masks = tensor.NewGenerator(rand.NewPCG(t.Seed, uint64(t.done*t.Batch+first)).Uint64())
	}
	return t.loss(batch, append(opts, lm.MeanOver(max(count, 1)), lm.Dropout(masks), lm.Checkpointing(), option.Keeping(t.fit.keeping, t.fit.attention))...)
}

// report adds the held-out loss to a step's line when that is due, and logs and shows the line.
func (t *trainer) report(ctx context.Context, meter *meter, r logLine) error {
	if t.due(r.Step, t.EvalEvery) {
		if err := meter.aside(func() (err error) {
			r.evaluation, err = t.evaluate(ctx)
			return err
		}); err != nil {
			return err
		}
	}
	r.Ranks = t.Group.Size()
	t.show(meter, r)
	return t.log.write(r)
}

// due reports whether a step is the last, or a multiple of every.
func (t *trainer) due(step, every int) bool { return step == t.Steps || every > 0 && step%every == 0 }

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
