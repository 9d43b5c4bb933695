// Package safetensors reads and writes tensors in the safetensors format, which PyTorch,
// transformers and most other tools share.
//
// [Save] and [Load] move all the Params of a model, under the names that nn.NamedParams gives them:
//
//	err := safetensors.Save(s, "model.safetensors", model)
//	err = safetensors.Load(s, "model.safetensors", model)
//
// For single tensors, or names that differ from the model's, use [WriteFile] and [Open].
//
// Everything streams: beside the tensors themselves, it needs a few megabytes. A file's header may
// have up to 16 MiB, and is checked against the file's size before any data is read.
package safetensors
