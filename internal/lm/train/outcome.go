package train

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/tensor"
)

var core = bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]()

// A GPU would stand idle from the end of a step until the host had read its loss and begun the next. So the
// loss is read only once the next step has been queued, unless something else must happen between the two.

// outcome is a step that the device may still be working on.
type outcome struct {
	line  logLine
	read  func() []int64 // the bits of this rank's loss, and of the gradient's norm
	ended func() (time.Time, error)
}

// newResults returns the places for the loss and the norm of the even steps, and of the odd ones.
func newResults(s *tensor.Scope) [2]*tensor.Tensor {
	return [...]*tensor.Tensor{tensor.Empty(s, dtype.Float64, 2), tensor.Empty(s, dtype.Float64, 2)}
}

// mayRunAhead reports whether the next step may be queued before the latest is finished. The first is shown as soon as can be.
func (t *trainer) mayRunAhead(m *meter) bool {
	return !t.Device.IsCPU() && t.Group.Size() == 1 && m.steps > 0 &&
		!t.due(t.done, t.EvalEvery) && !t.due(t.done, t.SaveEvery) && t.explainer.report == nil
}

// finish waits for a step, if there is one, and does what is due after it.
func (t *trainer) finish(ctx context.Context, m *meter, o *outcome) error {
	if o == nil {
		return nil
	}
	line := o.line
	var end time.Time
	if err := t.s.Do(func() (err error) {
		bits := o.read()
		if line.GradNorm = math.Float64frombits(uint64(bits[1])); t.Group.Size() == 1 {
			line.Loss = math.Float64frombits(uint64(bits[0]))
		}
		end, err = o.ended()
		return err
	}); err != nil {
		return fmt.Errorf("step %d: %w", line.Step, err)
	}
	if !isFinite(line.Loss) {
		return t.diverged(fmt.Sprintf("the loss is not finite (%v) at step %d", line.Loss, line.Step))
	}
	if err := t.report(ctx, m, m.finished(line, end)); err != nil {
		return err
	}
	if t.explainer.report != nil && t.explainer.recorded == steadyStep {
		if err := m.aside(t.writeReport); err != nil {
			return err
		}
	}
	if t.due(line.Step, t.SaveEvery) {
		return m.aside(t.save)
	}
	return nil
}
