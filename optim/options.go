package optim

import (
	"math"
	"strings"

	"github.com/slate/slate/tensor"
)

// Option changes a setting of [SGD], [AdamW] or [AdamW8bit]. Giving one to an optimizer that lacks the setting is an error.
type Option func(*settings)

type settings struct {
	op      string
	decay   float64
	decayOf map[*tensor.Param]float64
	sgd     *sgd // one of these two is nil
	adamW   *adamW
}

func (s *settings) apply(opts []Option) *settings {
	s.decayOf = map[*tensor.Param]float64{}
	for _, set := range opts {
		if set == nil {
			panic(tensor.NewError(tensor.ErrArgument, s.op, "an option is nil"))
		}
		set(s)
	}
	return s
}

func (s *settings) mustBe(op, option string) {
	if !strings.HasPrefix(s.op, op) {
		panic(tensor.NewError(tensor.ErrArgument, s.op, "%s is an option of %s", option, op))
	}
}

// WeightDecay sets the weight decay of every Param that [WeightDecayOf] does not name.
func WeightDecay(decay float64) Option {
	return func(s *settings) {
		mustBeRate(s.op, "the weight decay", decay)
		s.decay = decay
	}
}

// WeightDecayOf sets the weight decay of some of the Params, such as 0 for biases and norms.
func WeightDecayOf(params []*tensor.Param, decay float64) Option {
	return func(s *settings) {
		mustBeRate(s.op, "the weight decay", decay)
		for _, p := range params {
			s.decayOf[p] = decay
		}
	}
}

// Momentum sets the share of its last direction that SGD keeps.
func Momentum(momentum float64) Option {
	return func(s *settings) {
		s.mustBe("SGD", "Momentum")
		mustBeRate(s.op, "the momentum", momentum)
		s.sgd.momentum = momentum
	}
}

// Nesterov makes SGD look ahead along its momentum.
func Nesterov() Option {
	return func(s *settings) {
		s.mustBe("SGD", "Nesterov")
		s.sgd.nesterov = true
	}
}

// Betas sets how slowly AdamW's averages of the gradient and of its square change.
func Betas(beta1, beta2 float64) Option {
	return func(s *settings) {
		s.mustBe("AdamW", "Betas")
		if inRange := beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1; !inRange {
			panic(tensor.NewError(tensor.ErrArgument, s.op, "the betas must be at least 0 and below 1, not %v and %v", beta1, beta2))
		}
		s.adamW.beta1, s.adamW.beta2 = beta1, beta2
	}
}

// Eps sets the term that keeps AdamW's denominator from zero.
func Eps(eps float64) Option {
	return func(s *settings) {
		s.mustBe("AdamW", "Eps")
		mustBeRate(s.op, "eps", eps)
		s.adamW.eps = eps
	}
}

func mustBeRate(op, what string, x float64) {
	if x < 0 || math.IsNaN(x) || math.IsInf(x, 0) {
		panic(tensor.NewError(tensor.ErrArgument, op, "%s must be finite and not negative, not %v", what, x))
	}
}
