package proof

import (
	"errors"
	"slices"

	"github.com/slate/slate/tensor"
)

// The failure that a program brings on itself, and its kind.
var (
	errPlanned     = errors.New("as planned")
	plannedFailure = tensor.NewError(errPlanned, "the program", "it fails")
)

// fragile returns a copy whose backward fails if the program's is doomed.
func (p *program) fragile() op {
	return unary("fragile", alone(tensor.Function{
		Name:    "fragile",
		Forward: passThrough,
		Backward: func(_ *tensor.Context, grad tensors) tensors {
			if p.doomed {
				panic(plannedFailure)
			}
			return grad
		},
		HigherOrder: true,
	}), copyOf)
}

var failsAfterWriting = tensor.Function{
	Name: "failsAfterWriting",
	Forward: func(c *tensor.Context, in tensors) tensors {
		c.Modify(in[0]).SinInPlace()
		panic(plannedFailure)
	},
	Backward: passThrough,
}

// failedStep runs steps in a Do that then fails. Their handles go, and their writes stay.
func (p *program) failedStep(depth int) {
	dest := p.destination()
	failsInWrite := p.chance(3) && !dest.untracked && !dest.isLeaf && !dest.overlapsItself()
	if failsInWrite {
		// A result from before the failure, whose gradient the rest of the buffer still has.
		p.mean(p.keep(dest.Transpose(0, 0), dest.window, dest))
	}
	p.t.Log("Do {")
	outside := slices.Clone(p.pool)
	err := p.s.Do(func() error {
		p.steps(depth, 6)
		if failsInWrite && slices.Contains(p.pool, dest) {
			if len(dest.shape) > 0 && p.chance(2) {
				dest = p.selection(dest, 0, p.below(dest.shape[0]))
			}
			p.t.Log("fails after writing")
			p.wroteTo(dest, each(dest.read(), sin), true)
			p.spoiled = true
			failsAfterWriting.Apply(dest.T)
		}
		panic(plannedFailure)
	})
	if p.t.Log("}"); !errors.Is(err, errPlanned) {
		p.t.Fatalf("the step ended with %v", err)
	}
	p.pool = slices.DeleteFunc(p.pool, func(v *variable) bool { return !slices.Contains(outside, v) })
	p.differentiate()
}

// recover checks that a failed Backward marked all that it changed, and clears the marks.
func (p *program) recover(updated bool) {
	plain, param := p.leaves[0], p.leaves[1]
	if err := p.s.Do(func() error {
		p.same("an unmarked gradient", plain.Grad(), plain.grad)
		return nil
	}); !errors.Is(err, tensor.ErrFailedBackward) {
		p.must(err)
	}
	err := param.param.Err()
	if errors.Is(err, tensor.ErrInvalid) != updated {
		p.t.Fatalf("the Param was updated: %v, and says %v", updated, err)
	}
	if err == nil {
		p.same("an unmarked Param's gradient", p.gradOf(param), param.grad)
	}
	p.s.Restore(param.param, func(*T) {})
	plain.ZeroGrad()
	clear(plain.grad)
	clear(param.grad)
}
