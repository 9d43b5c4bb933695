package kernels

import "github.com/slate/slate/kernel"

// GatherRows copies the row of table that each id names.
var GatherRows = kernel.New("gather_rows", func(k *kernel.Builder) {
	out, table, ids := k.Tensor("out", "ids", "cols"), k.Tensor("table", "rows", "cols"), k.Tensor("ids", "ids")
	i := k.Grid("ids")
	row := ids.Load(i)
	k.Tiles("cols", func(c kernel.Range) { out.Store(table.Load(row, c), i, c) })
})

// AddRows adds each row of values to the row of table that its id names, unless that is the integer scalar skip.
var AddRows = kernel.New("add_rows", func(k *kernel.Builder) {
	table, values, ids := k.Tensor("table", "rows", "cols"), k.Tensor("values", "ids", "cols"), k.Tensor("ids", "ids")
	i := k.Grid("ids")
	row := ids.Load(i)
	table = table.Masked(row.Ne(k.IntScalar("skip")))
	k.Tiles("cols", func(c kernel.Range) { table.AtomicAdd(values.Load(i, c), row, c) })
})
