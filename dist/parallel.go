package dist

import (
	"fmt"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/tensor"
)

// DataParallel keeps the ranks' copies of a model the same, while each works on data of its own.
// It combines their gradients before every update, and the optimizer does the rest.
//
// Gradients lie side by side in buckets. The backward writes them there, and each bucket is reduced
// in place as soon as it is full, so nothing is held twice. Gradients are read, clipped and zeroed as ever.
//
// A Param may be tied, frozen, or unused on some ranks. One that no rank used has no gradient.
// Params may be frozen or thawed between steps, on all ranks alike.
type DataParallel struct {
	group  *Group
	op     Op
	params []*tensor.Param
	plan   plan
}

// NewDataParallel checks that all ranks have the same model, and gives them the values that rank 0 has.
// List params in the order in which the forward uses them: any other is right too, but overlaps less.
//
// The op is Mean if each rank's loss is a mean over an equal share of the batch. It is Sum if the
// losses add up to that of the batch, as with [tensor.MeanOver], which suits unequal shares too.
func NewDataParallel(s *tensor.Scope, g *Group, params []*tensor.Param, op Op) (*DataParallel, error) {
	const name = "NewDataParallel"
	d := &DataParallel{group: g, op: op}
	err := s.Do(func() error {
		if g.mustBeOpen(name); op != Sum && op != Mean {
			return tensor.NewError(tensor.ErrArgument, name, "gradients are combined by Sum or Mean, not %s", op)
		}
		if i := slices.Index(params, nil); i >= 0 {
			return tensor.NewError(tensor.ErrArgument, name, "Param %d is nil", i)
		}
		if err := g.Agree(d.adopt(params)); err != nil || g.link == nil {
			return err
		}
		for _, p := range d.params {
			s.Update(p, func(w *tensor.Tensor) { g.Broadcast(w, 0) })
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if g.link != nil {
		d.plan = newPlan(d.params)
	}
	return d, nil
}

// adopt takes each of params once, and returns what the ranks must agree on.
func (d *DataParallel) adopt(params []*tensor.Param) map[string]string {
	facts := map[string]string{"how gradients are combined": d.op.String()}
	firstAt := make(map[*tensor.Param]int, len(params))
	for i, p := range params {
		fact := fmt.Sprintf("%s%v", p.DType(), p.Shape())
		if at, tied := firstAt[p]; tied {
			fact = fmt.Sprintf("tied to Param %d", at)
		} else {
			firstAt[p], d.params = i, append(d.params, p)
		}
		if !p.RequiresGrad() {
			fact += ", frozen"
		}
		if !p.Device().IsCPU() {
			fact += ", on a GPU"
		}
		facts[fmt.Sprintf("Param %d of the model", i)] = fact
	}
	return facts
}

// Backward is loss.Backward, after which every Param has the gradient of all ranks together.
// To accumulate over several batches, call loss.Backward for all but the last.
//
// It does not take [tensor.OnGrad], whose hook would see only this rank's gradient.
// After an error the ranks are out of step, so return it from [Run].
func (d *DataParallel) Backward(loss *tensor.Tensor, opts ...tensor.BackwardOption) error {
	const name = "DataParallel.Backward"
	if loss == nil {
		return tensor.NewError(tensor.ErrArgument, name, "the loss is nil: a rank that has no data calls Reduce")
	}
	if core.HasHooks(opts) {
		return tensor.NewError(tensor.ErrArgument, name, "a hook of OnGrad would see only this rank's gradient: update the Params afterwards")
	}
	return d.round(loss.Scope(), name, func(onGrad func(*tensor.Param)) error {
		return loss.Backward(append(slices.Clip(opts), tensor.OnGrad(onGrad))...)
	})
}

// Reduce combines the gradients as they are. A rank that has no data for a step calls it in place of Backward.
func (d *DataParallel) Reduce(s *tensor.Scope) error {
	return d.round(s, "DataParallel.Reduce", func(func(*tensor.Param)) error { return nil })
}

// round reduces every bucket once, starting on those that backward completes while it runs.
func (d *DataParallel) round(s *tensor.Scope, name string, backward func(onGrad func(*tensor.Param)) error) error {
	return s.Do(func() error {
		if d.group.mustBeOpen(name); d.group.link == nil {
			return backward(func(*tensor.Param) {})
		}
		if d.op == Sum && slices.ContainsFunc(d.plan.buckets, func(b bucket) bool { return b.Reduced() }) {
			return tensor.NewError(tensor.ErrArgument, name, "the gradients have been summed over the ranks, and would be counted "+
				"again for each: zero them after every step, and use loss.Backward for all but the last batch of a step")
		}
		if !slices.Equal(d.plan.trained, trainedOf(d.params)) {
			d.plan = newPlan(d.params)
		}
		r := &reduction{DataParallel: d, scope: s, name: name, complete: make([]int, len(d.plan.buckets))}
		if err := backward(r.onGrad); err != nil {
			return err
		}
		r.finish()
		return nil
	})
}

// reduction is the state of one round.
type reduction struct {
	*DataParallel
	scope    *tensor.Scope
	name     string
	complete []int  // how many gradients of each bucket are
	sent     int    // how many buckets are
	used     []byte // a 1 for each of their Params that had a gradient
}

// onGrad sends the buckets that are ready. They go strictly in order, so that the ranks agree
// on it whichever Params each has used.
func (r *reduction) onGrad(p *tensor.Param) {
	if i, ok := r.plan.bucketOf[p]; ok {
		r.complete[i]++
	}
	for r.sent < len(r.complete) && r.complete[r.sent] == len(r.plan.buckets[r.sent].params) {
		r.send()
	}
}

func (r *reduction) send() {
	b := r.plan.buckets[r.sent]
	call := comm.Call{Kind: comm.AllReduce, Op: comm.Op(r.op), DType: b.dtype, Count: int64(b.Len()), Tag: b.tag}
	for _, missing := range b.StartAsync(r.scope, r.name, r.group.transfer(call)) {
		if missing {
			r.used = append(r.used, 0)
		} else {
			r.used = append(r.used, 1)
		}
	}
	r.sent++
}

// finish sends the rest, and takes away the zeros that stood in for gradients which no rank has.
func (r *reduction) finish() {
	for r.sent < len(r.complete) {
		r.send()
	}
	l, usedAll := r.group.link, !slices.Contains(r.used, 0)
	call := comm.Call{Kind: comm.AllReduce, Op: comm.Max, DType: dtype.Bool, Count: int64(len(r.used))}
	wait := l.post(call, func() error { return l.world.Do(call, r.used, nil) })
	if usedAll {
		return // the answer is known, so only other ranks may need to wait for it
	}
	wait()
	used := r.used
	for _, b := range r.plan.buckets {
		for i, p := range b.params {
			if used[i] == 0 {
				p.ZeroGrad()
			}
		}
		used = used[len(b.params):]
	}
}
