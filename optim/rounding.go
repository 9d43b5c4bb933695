package optim

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// halfTypes has, for each, its unit roundoff and its smallest positive value.
var halfTypes = map[dtype.DType]struct{ roundoff, least float64 }{
	dtype.BFloat16: {0x1p-8, 0x1p-133},
	dtype.Float16:  {0x1p-11, 0x1p-24},
}

// destination is what a kernel must know of the Param that it stores.
type destination struct {
	dtype dtype.DType
	cast  bool // the kernel's last tensor is the Param's copy in the compute dtype
}

func (u update) destination() destination { return destination{u.dtype, u.cast != nil} }

// storeParam stores the new value x of a Param.
//
// A half type would round most updates away, so it is rounded stochastically: to either neighbour of x, with
// the odds that make the mean x. That needs no state beyond the kernel's seed, which [update.launch] gives it.
func storeParam(k *kernel.Builder, param kernel.Tensor, to destination, x kernel.Value, i kernel.Range) {
	if half, ok := halfTypes[to.dtype]; ok {
		nearest := x.CastLike(param)
		// Wherever nearest lies in its binade, this is 0.625 to 1.25 of the gap to a neighbour, and so rounds to that.
		stride := nearest.Abs().MulScalar(1.25 * half.roundoff).MaximumScalar(half.least)
		other := nearest.Add(k.Where(x.Gt(nearest), stride, stride.Neg())).CastLike(param)
		odds := x.Sub(nearest).Div(other.Sub(nearest))
		x = k.Where(k.Random(k.IntScalar("seed"), i.Iota()).Lt(odds), other, nearest)
	}
	if param.Store(x, i); to.cast {
		cast := k.Tensor("cast", "n")
		cast.Store(x.CastLike(param).CastLike(cast), i)
	}
}

// launch runs a kernel that calls storeParam.
func (u update) launch(k *kernel.Kernel, args ...*tensor.Tensor) {
	if _, half := halfTypes[u.dtype]; half {
		k = k.WithInt("seed", u.seed())
	}
	if u.cast != nil {
		args = append(args, u.cast)
	}
	tensor.Launch(k, args...)
}

// seed differs for each Param and step.
func (u update) seed() int64 { return int64(u.position)<<40 + int64(u.step) }
