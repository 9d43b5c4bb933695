package kernels

import (
	"math"

	"github.com/slate/slate/kernel"
)

// byPrecision returns single in a kernel that computes in float32, and double in one that computes in float64.
func byPrecision(k *kernel.Builder, single, double float64) kernel.Value {
	one := k.Number(1).Float()
	return k.Where(one.AddScalar(0x1p-30).Eq(one), k.Number(single), k.Number(double))
}

func largest(k *kernel.Builder) kernel.Value { return byPrecision(k, math.MaxFloat32, math.MaxFloat64) }

// finite returns the finite number nearest to x. As the shift of a softmax, it never makes ∞ - ∞.
func finite(k *kernel.Builder, x kernel.Value) kernel.Value {
	return x.Minimum(largest(k)).Maximum(largest(k).Neg())
}

// exponentials returns how to find e to the power x - peak, where peak is the largest x. An x of -∞
// gives 0, even if all are that, and one of +∞ gives 1, so that it takes the whole of a softmax.
func exponentials(k *kernel.Builder, peak kernel.Value) func(x kernel.Value) kernel.Value {
	shift := finite(k, peak)
	return func(x kernel.Value) kernel.Value { return x.Minimum(shift).Sub(shift).Exp() }
}

// belowPeak returns x - peak, which is 0 at a peak of +∞ too.
func belowPeak(k *kernel.Builder, x, peak kernel.Value) kernel.Value {
	return k.Where(x.EqScalar(math.Inf(1)), k.Number(0), x.Sub(peak))
}
