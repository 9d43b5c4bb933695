// Package kernel is a block language for writing your own ops. One definition runs on the CPU and on
// the GPU, for any dtypes and strides, and the tensors that it stores to are inferred: a launch takes
// them through the same gate as an in-place op, so a kernel cannot make a gradient silently wrong.
//
// # A definition
//
// [New] runs a Go function once, which describes the kernel by calling methods. This one divides each
// row by its sum:
//
//	var normalize = kernel.New("normalize", func(k *kernel.Builder) {
//		y, x := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols")
//		r := k.Grid("rows")
//		total := k.Sum("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c) })
//		k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Div(total), r, c) })
//	})
//
//	tensor.Launch(normalize, y, x)
//
// Tensors are indexed by position along named dimensions. There are no pointers, block sizes or masks
// for the tail: the device chooses them. Go's own if, for and functions run while the kernel is being
// defined, so they are its macros. To choose while it runs, use [Builder.Where] or [Tensor.Masked].
//
// # Programs, passes and lanes
//
// One program runs for each index of the [Builder.Grid], all at once. Inside a program, [Builder.Tiles]
// makes a pass over a dimension, a tile at a time, and a [Value] that depends on its [Range] has a lane
// for each index of the tile. Such a value ends with the pass. What outlives a pass is a reduction,
// such as [Value.Sum], or a running [Var]. To use a row twice, load it in two passes: that is cheap,
// as the row is still in registers or in the cache.
//
// No program may touch an element that another stores to, nor a lane one that another lane of the same
// pass stores to. Where many must add to one element, use [Tensor.AtomicAdd]. A scope with the option
// tensor.Interpret finds such races.
//
// # Tiles of two dimensions
//
// [Builder.GridTiles] gives each program a tile of a dimension, and [Builder.Whole] all of a short one. A value has
// lanes along the ranges that it depends on, two at most, and operands are matched by range: that is all there
// is to broadcasts and transposes. [Value.SumAlong] and its kin remove one range, and [Builder.Dot] multiplies tiles:
//
//	i, j := k.GridTiles("m"), k.GridTiles("n")
//	sum := k.Var(k.Number(0).Broadcast(i, j))
//	k.Tiles("k", func(l kernel.Range) { sum.Set(sum.Get().Add(k.Dot(a.Load(i, l), b.Load(l, j), l))) })
//	c.Store(sum.Get(), i, j)
//
// # Types
//
// A kernel takes its types from the tensors of each launch. Half types are computed in float32 and
// rounded once, when stored; all integers are computed in 64 bits. Nothing else is converted without
// [Value.Cast], [Value.CastLike] or [Value.Float].
//
// # Mistakes
//
// A mistake in a definition is kept, with the kernel's name and the line of Go: [Kernel.Err] returns it,
// and a launch fails with it. A Builder and its values must not be used once their definition has ended;
// outside any definition, that panics. [Kernel.Writes], [Kernel.IR] and [Kernel.CUDA] show what a
// definition became.
//
// A kernel has no derivative. Give it one with a tensor.Function, and test that with package slatetest.
// The manual's page docs/kernels.md is a tutorial, and lists the limits.
package kernel
