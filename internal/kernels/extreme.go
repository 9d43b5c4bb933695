package kernels

import "github.com/slate/slate/kernel"

// Max and Min give the extreme of each line of x, and ArgMax and ArgMin its first index. NaN is the most extreme.
var (
	Max    = newExtreme("max", kernel.Value.Max)
	Min    = newExtreme("min", kernel.Value.Min)
	ArgMax = newExtreme("argmax", kernel.Value.ArgMax)
	ArgMin = newExtreme("argmin", kernel.Value.ArgMin)
)

func newExtreme(name string, fold func(kernel.Value) kernel.Value) Family {
	return newFamily(name, func(k *batchBuilder) {
		out, x := k.item("out"), k.item("x", "n")
		var extreme kernel.Value
		k.Tiles("n", func(i kernel.Range) { extreme = fold(x.Load(i)) })
		out.Store(extreme)
	})
}
