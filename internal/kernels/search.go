package kernels

import "github.com/slate/slate/kernel"

// SearchLeft counts, for each value, the elements of its sorted line that are below it, and SearchRight those that
// are not above it. NaN is the largest. Leaps holds the powers of 2 up to the length of a line, in falling order.
var (
	SearchLeft  = newSearch("search_left", func(x, v kernel.Value) kernel.Value { return v.Le(x).Or(x.IsNaN()).Not() })
	SearchRight = newSearch("search_right", func(x, v kernel.Value) kernel.Value { return x.Le(v).Or(v.IsNaN()) })
)

func newSearch(name string, comesBefore func(x, v kernel.Value) kernel.Value) Family {
	return newFamily(name, func(k *batchBuilder) {
		out, sorted, values, leaps := k.item("out", "values"), k.item("sorted", "n"), k.item("values", "values"), k.item("leaps", "leaps")
		k.Tiles("values", func(i kernel.Range) {
			v, count := values.Load(i), k.Var(k.Int(0))
			k.Loop("leaps", func(l kernel.Range) {
				further := count.Get().Add(leaps.Load(l)).Minimum(k.Size("n"))
				count.Set(k.Where(comesBefore(sorted.Load(further.SubScalar(1)), v), further, count.Get()))
			})
			out.Store(count.Get(), i)
		})
	})
}

// Positions lists the row-major positions at which mask is true. Starts has the count in all earlier rows.
var Positions = kernel.New("positions", func(k *kernel.Builder) {
	out, mask, starts := k.Tensor("out", "found"), k.Tensor("mask", "rows", "cols"), k.Tensor("starts", "rows")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) {
		found := mask.Load(r, c)
		place := found.CastLike(starts).CumSum().Add(starts.Load(r).SubScalar(1))
		out.Masked(found).Store(r.Iota().Mul(k.Size("cols")).Add(c.Iota()), place)
	})
})

// Unravel takes index, rest and positions. It divides each position, which is not negative, by the integer "size":
// the quotient goes to rest, and the remainder to index.
var Unravel = kernel.New("unravel", func(k *kernel.Builder) {
	index, rest, positions, size := k.Tensor("index", "found"), k.Tensor("rest", "found"), k.Tensor("positions", "found"), k.IntScalar("size")
	k.Tiles("found", func(i kernel.Range) {
		position := positions.Load(i)
		quotient := position.Div(size)
		index.Store(position.Sub(quotient.Mul(size)), i)
		rest.Store(quotient, i)
	})
})
