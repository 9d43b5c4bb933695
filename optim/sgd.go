package optim

import (
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// SGD returns an optimizer that does stochastic gradient descent, as PyTorch's does:
//
//	g += decay·p
//	m = momentum·m + g
//	p -= lr·m, or with Nesterov, p -= lr·(g + momentum·m)
//
// Unless options say otherwise there is no momentum and no weight decay. A Param given twice is updated once.
func SGD(params []*tensor.Param, lr float64, opts ...Option) *Optimizer {
	set := (&settings{op: "SGD", sgd: &sgd{}}).apply(opts)
	return newOptimizer(set.op, set.sgd, params, lr, set)
}

type sgd struct {
	momentum float64
	nesterov bool
}

func (r *sgd) moments() int {
	if r.momentum == 0 {
		return 0
	}
	return 1
}

func (r *sgd) apply(values []*tensor.Tensor, grad *tensor.Tensor, lr, decay float64, _ int) {
	k := plainKernel
	switch {
	case r.momentum != 0 && r.nesterov:
		k = nesterovKernel.With("momentum", r.momentum)
	case r.momentum != 0:
		k = momentumKernel.With("momentum", r.momentum)
	}
	tensor.Launch(k.With("lr", lr).With("decay", decay), append(values, grad)...)
}

var plainKernel = kernel.New("sgd", func(k *kernel.Builder) {
	param, grad := k.Tensor("param", "n"), k.Tensor("grad", "n")
	lr, decay := k.Scalar("lr"), k.Scalar("decay")
	k.Tiles("n", func(i kernel.Range) {
		p := param.Load(i)
		g := grad.Load(i).Add(decay.Mul(p))
		param.Store(p.Sub(lr.Mul(g)), i)
	})
})

var momentumKernel, nesterovKernel = withMomentum("sgd_momentum", false), withMomentum("sgd_nesterov", true)

func withMomentum(name string, nesterov bool) *kernel.Kernel {
	return kernel.New(name, func(k *kernel.Builder) {
		param, velocity, grad := k.Tensor("param", "n"), k.Tensor("velocity", "n"), k.Tensor("grad", "n")
		lr, decay, momentum := k.Scalar("lr"), k.Scalar("decay"), k.Scalar("momentum")
		k.Tiles("n", func(i kernel.Range) {
			p := param.Load(i)
			g := grad.Load(i).Add(decay.Mul(p))
			m := momentum.Mul(velocity.Load(i)).Add(g)
			direction := m
			if nesterov {
				direction = g.Add(momentum.Mul(m))
			}
			velocity.Store(m, i)
			param.Store(p.Sub(lr.Mul(direction)), i)
		})
	})
}
