package kernels

import "github.com/slate/slate/kernel"

// MatVec takes y, w, x and, if it adds, addend, which may be y. It stores w·x + addend.
var MatVec = variants("matvec", func(k *kernel.Builder, adds bool) {
	y, w, x := k.Tensor("y", "rows"), k.Tensor("w", "rows", "cols"), k.Tensor("x", "cols")
	r := k.Grid("rows")
	sum := k.Sum("cols", func(c kernel.Range) kernel.Value { return w.Load(r, c).Mul(x.Load(c)) })
	if adds {
		sum = sum.Add(k.Tensor("addend", "rows").Load(r))
	}
	y.Store(sum, r)
})
