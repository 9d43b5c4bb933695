package optim

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// Rule is the formula of an optimizer of your own. See [New].
type Rule struct {
	// Moments is how many running values it keeps for each element of a Param.
	Moments int
	// Apply changes u.Value and u.Moments in place, with ops or kernels. It runs inside
	// tensor.Scope.UpdateAll, and the tensors that it makes end when it returns.
	Apply func(u Update)
}

// Update is one step of one Param. The tensors are contiguous, and all have the Param's shape and its gradient's dtype.
type Update struct {
	// Param tells the Params apart, for a rule that treats some of them differently.
	Param *tensor.Param
	// Value is the Param's value. For a half type it is a float32 copy, which is rounded stochastically afterwards.
	Value *tensor.Tensor
	// Grad is read-only.
	Grad *tensor.Tensor
	// Moments start at zero.
	Moments []*tensor.Tensor
	// LR is the learning rate, and WeightDecay that of this Param. It is for the rule to apply both.
	LR, WeightDecay float64
	// Step counts this Param's updates, from 1.
	Step int
}

// New returns an optimizer that follows a rule. It has all that a built-in one has: hooks, state to save and restore,
// the refusal of a failed backward, and the options [WeightDecay], which is otherwise 0, and [WeightDecayOf].
// If the rule panics after any write, all the Params of that step are marked, and must be loaded again.
func New(rule Rule, params []*tensor.Param, lr float64, opts ...Option) *Optimizer {
	const op, maxMoments = "optim.New", 64
	if rule.Apply == nil || rule.Moments < 0 || rule.Moments > maxMoments {
		panic(tensor.NewError(tensor.ErrArgument, op, "a rule needs a function Apply, and from 0 to %d Moments; it has %d", maxMoments, rule.Moments))
	}
	return newOptimizer(op, usersRule{Rule: rule}, params, lr, (&settings{op: op}).apply(opts))
}

type usersRule struct {
	wideMoments
	Rule
}

func (r usersRule) moments(dtype.DType) int { return r.Moments }

func (r usersRule) apply(values []*tensor.Tensor, grad *tensor.Tensor, u update) {
	shape, wide := u.param.Shape(), values[0].To(grad.DType())
	given := Update{Param: u.param, Value: wide.View(shape...), Grad: grad.View(shape...), LR: u.lr, WeightDecay: u.decay, Step: u.step}
	for _, moment := range values[1:] {
		given.Moments = append(given.Moments, moment.View(shape...))
	}
	if r.Apply(given); wide.DType() != u.dtype {
		u.launch(roundParam(u.destination()), values[0], wide)
	}
}

var roundParam = collect.Memo(func(d destination) *kernel.Kernel {
	return kernel.New("round_param", func(k *kernel.Builder) {
		param, x := k.Tensor("param", "n"), k.Tensor("x", "n")
		k.Tiles("n", func(i kernel.Range) { storeParam(k, param, d, x.Load(i), i) })
	})
})
