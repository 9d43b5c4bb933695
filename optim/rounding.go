package optim

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
)

// halfTypes has, for each, its unit roundoff and its smallest positive value.
var halfTypes = map[dtype.DType]struct{ roundoff, least float64 }{
	dtype.BFloat16: {0x1p-8, 0x1p-133},
	dtype.Float16:  {0x1p-11, 0x1p-24},
}

// storeParam stores the new value x of a Param of type d.
//
// A half type would round most updates away, so it is rounded stochastically: to either neighbour of x, with
// the odds that make the mean x. That needs no state beyond the kernel's seed, which [update.bind] gives it.
func storeParam(k *kernel.Builder, param kernel.Tensor, d dtype.DType, x kernel.Value, i kernel.Range) {
	if half, ok := halfTypes[d]; ok {
		nearest := x.CastLike(param)
		// Wherever nearest lies in its binade, this is 0.625 to 1.25 of the gap to a neighbour, and so rounds to that.
		stride := nearest.Abs().MulScalar(1.25 * half.roundoff).MaximumScalar(half.least)
		other := nearest.Add(k.Where(x.Gt(nearest), stride, stride.Neg())).CastLike(param)
		odds := x.Sub(nearest).Div(other.Sub(nearest))
		x = k.Where(k.Random(k.IntScalar("seed"), i.Iota()).Lt(odds), other, nearest)
	}
	param.Store(x, i)
}

// bind gives a kernel that calls storeParam its seed.
func (u update) bind(k *kernel.Kernel) *kernel.Kernel {
	if _, half := halfTypes[u.dtype]; half {
		return k.WithInt("seed", u.seed())
	}
	return k
}

// seed differs for each Param and step.
func (u update) seed() int64 { return int64(u.position)<<40 + int64(u.step) }
