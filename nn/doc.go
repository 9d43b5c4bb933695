// Package nn holds the layers that models are made of.
//
// A layer is a struct of Params with a Forward method, and a model is any struct of layers.
// There is no base type to embed and nothing to register:
//
//	type Block struct {
//		attentionNorm, mlpNorm *nn.RMSNorm
//		attention              *nn.Attention
//		mlp                    *nn.SwiGLU
//	}
//
//	func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor {
//		h := x.Add(b.attention.Forward(b.attentionNorm.Forward(x)))
//		return h.Add(b.mlp.Forward(b.mlpNorm.Forward(h)))
//	}
//
// [Params] finds a model's Params for an optimizer, and [NamedParams] names them for a file.
// To tie weights, put one Param in two layers: &nn.Linear{Weight: embedding.Weight}.
//
// A plain chain of layers is a [Sequential]. [Freeze] keeps any part of a model from learning.
//
// The mode belongs to the scope, not to the model: [Dropout] acts except inside Scope.Eval, and [Predict]
// evaluates a model without gradients. [Batches] shuffles data for an epoch. Each loss is a mean
// unless the option tensor.Reduce says otherwise, and the classes are always the last dimension.
//
// A constructor needs a scope only to make the first values. The layer outlives it, and many
// goroutines may run it at once, each in a scope of its own. Misuse panics with a *tensor.Error,
// which tensor.Run and Scope.Do return.
package nn
