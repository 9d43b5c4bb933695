package optim

import (
	"math"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// AdamW returns an optimizer that does Adam with decoupled weight decay, as PyTorch's does. At a Param's n-th step:
//
//	m = beta1·m + (1 - beta1)·g
//	v = beta2·v + (1 - beta2)·g²
//	p = p·(1 - lr·decay) - lr·(m/(1 - beta1ⁿ)) / (√(v/(1 - beta2ⁿ)) + eps)
//
// The defaults are PyTorch's too: betas 0.9 and 0.999, eps 1e-8 and weight decay 0.01. A Param given twice is updated once.
func AdamW(params []*tensor.Param, lr float64, opts ...Option) *Optimizer {
	set := (&settings{op: "AdamW", decay: 0.01, adamW: &adamW{beta1: 0.9, beta2: 0.999, eps: 1e-8}}).apply(opts)
	r := set.adamW
	// The host subtracts from 1, since in float32 that would lose most of the digits.
	r.kernel = adamWKernel.With("eps", r.eps).
		With("beta1", r.beta1).With("rest1", 1-r.beta1).
		With("beta2", r.beta2).With("rest2", 1-r.beta2)
	return newOptimizer(set.op, r, params, lr, set)
}

type adamW struct {
	beta1, beta2, eps float64
	kernel            *kernel.Kernel // with those three bound
}

func (*adamW) moments() int { return 2 }

func (r *adamW) apply(values []*tensor.Tensor, grad *tensor.Tensor, lr, decay float64, step int) {
	n := float64(step)
	k := r.kernel.With("shrink", 1-lr*decay).
		With("rate", lr/(1-math.Pow(r.beta1, n))).
		With("unbias", 1/math.Sqrt(1-math.Pow(r.beta2, n)))
	tensor.Launch(k, append(values, grad)...)
}

var adamWKernel = kernel.New("adamw", func(k *kernel.Builder) {
	param, mean, square, grad := k.Tensor("param", "n"), k.Tensor("mean", "n"), k.Tensor("square", "n"), k.Tensor("grad", "n")
	beta1, rest1, beta2, rest2 := k.Scalar("beta1"), k.Scalar("rest1"), k.Scalar("beta2"), k.Scalar("rest2")
	eps, shrink, rate, unbias := k.Scalar("eps"), k.Scalar("shrink"), k.Scalar("rate"), k.Scalar("unbias")
	k.Tiles("n", func(i kernel.Range) {
		p, g := param.Load(i), grad.Load(i)
		m := beta1.Mul(mean.Load(i)).Add(rest1.Mul(g))
		v := beta2.Mul(square.Load(i)).Add(rest2.Mul(g).Mul(g))
		mean.Store(m, i)
		square.Store(v, i)
		param.Store(shrink.Mul(p).Sub(rate.Mul(m).Div(v.Sqrt().Mul(unbias).Add(eps))), i)
	})
})
