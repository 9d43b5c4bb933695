// Package tensor is an eager tensor library with autograd, in which an in-place write never makes
// a gradient silently wrong.
//
// # Scopes
//
// Every tensor belongs to a frame of a [Scope], and is released when that frame ends. [Run] opens a
// root scope on a device, and [Scope.Do] a frame such as one training step. Weights outlive scopes as [Param]s.
//
//	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
//		x := tensor.FromSlice(s, []float32{1, 2, 3}).RequireGrad()
//		return x.Exp().Sum().Backward()
//	})
//
// # Ops
//
// Ops are methods with PyTorch's names, and take dimensions first. They broadcast by NumPy's rules.
// A form that takes a Go number ends in Scalar, and one that writes to its receiver in InPlace.
// [Tensor.Select], [Tensor.Slice], [Tensor.Transpose] and [Tensor.View] give views of the same memory.
// [FromSlice] and [FromRows] copy values in, and [ToSlice], [ToRows] and [Item] copy them out.
//
// # Gradients
//
// Ops on a tensor that tracks a gradient are recorded, except inside [Scope.NoGrad]. [Tensor.Backward]
// then adds to the gradient of each leaf, which [Tensor.RequireGrad] makes, and of each Param, which
// [Scope.Use] reads. [Grad] returns gradients in place of adding them, and can differentiate them again.
//
// # Writing in place
//
// An op that needs a tensor for its backward holds a claim on that region of the storage. A write
// that meets a claim first copies the claimed values, once, so the gradient is always that of the
// program as written; [Stats] counts those copies. Under [Strict] nothing is copied, and the
// backward fails instead, with the lines that saved and that wrote. Views share their storage's
// history, and writing one part of a buffer does not disturb what was saved from another.
//
// # Speed and memory
//
// Write plain ops, with one Do for each step. The work on large tensors waits until its results are
// needed, and is then fused, and each result gives up its memory after its last use: see [Defer].
// If a step does not fit, [MemoryBudget] has values computed again in place of being kept.
//
// A backward writes its gradient over a saved tensor that nothing else needs, and your own [Function]
// does so with [Context.Take]. [Scope.Nest], [Tensor.Donate], [Fuse] and [Scope.Checkpoint] make such
// choices by hand, which few programs need.
//
// # Errors
//
// Misuse, such as shapes that do not fit, panics with a typed error that names the op, the shapes and
// your line of Go: an [*Error], [*ModifiedError], [*MemoryError] or [*AnomalyError]. Run, Do and
// Backward return those as ordinary errors. A refused op changes nothing, and the scope stays usable.
// Deferred work that finds no memory fails later than its line, but within its Do.
package tensor
