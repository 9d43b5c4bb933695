package train

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/internal/lm/model"
)

// footprint is all that decides a run's memory. Its sizes are floats, since a flag may make them overflow an integer.
type footprint struct {
	config          *config.Model
	adapter         *config.Adapter // nil if all the weights are trained
	frozen, compute dtype.DType     // the first is that of weights which are not trained
	quantized       bool
	eightBit        bool
	clips, ranks    bool // either needs all the gradients at once
	scoring, text   bool
	onCPU           bool
	attention       bool // a checkpoint keeps the result of its attention
	extent
}

// The bytes of a weight: in float32, of its two moments, of its gradient, and with its state under AdamW8bit.
const (
	floatBytes, momentBytes, gradientBytes = 4, 8, 4
	shortMomentBytes, remainderBytes       = 2 + 8.0/256, 0.5
)

// weightType returns the dtype of the model's own weights.
func (f footprint) weightType() dtype.DType {
	switch {
	case f.adapter != nil || f.quantized:
		return f.frozen
	case f.eightBit:
		return dtype.BFloat16
	}
	return dtype.Float32
}

// trained returns the number of weights that are.
func (f footprint) trained() (count float64) {
	if f.adapter == nil {
		return model.CountWeights(f.config)
	}
	for _, w := range arch.Weights(f.config) {
		if w.Linear != nil && f.adapter.Adapts(w.Module()) {
			in, out := w.Features()
			rank, _ := f.adapter.Of(w.Module())
			count += float64(rank) * float64(in+out)
		}
	}
	return count
}

// held returns what lasts between steps: the weights and the optimizer's state.
func (f footprint) held() float64 {
	bytes, trained := model.WeightBytes(f.config, f.weightType(), f.quantized), f.trained()
	if f.adapter != nil {
		bytes += floatBytes * trained
	}
	switch {
	case f.scoring:
		return bytes
	case !f.eightBit:
		return bytes + momentBytes*trained
	case f.adapter == nil:
		bytes += remainderBytes * trained
	}
	return bytes + shortMomentBytes*trained
}

// updatesInBackward reports whether nothing needs all the gradients at once, so that each is applied and freed as soon as it is complete.
// Adapters have small gradients and many, which are quicker to apply together.
func (f footprint) updatesInBackward() bool {
	return !f.clips && !f.ranks && f.parts == 1 && f.adapter == nil
}

// activations returns the bytes of so many for each token of the largest pass.
func (f footprint) activations(count int) float64 {
	return float64(f.tokens) * float64(count) * float64(f.compute.Size())
}

// outputGradient returns the bytes of the output layer's gradient, which the loss makes.
func (f footprint) outputGradient() float64 {
	if f.adapter != nil {
		return 0
	}
	return gradientBytes * float64(f.config.Vocab) * float64(f.config.Width)
}

// least returns a lower bound on the peak, however much is computed again. So what it rules out could never have run.
func (f footprint) least() float64 {
	c := f.config
	attention := f.activations(2 * (c.Heads + c.KVHeads) * c.HeadDim) // its operands and its result
	if f.scoring {
		return f.held() + attention
	}
	activation := 2 * f.inner() // its operands and its gradient
	if c.Gated {
		activation += f.inner()
	}
	loss := f.outputGradient()
	if piece, _ := f.logitsPiece(); f.text { // so every position is scored
		loss += min(f.activations(c.Vocab), piece) + f.activations(c.Width)
	}
	if f.updatesInBackward() {
		return f.held() + max(2*attention, activation, loss)
	}
	return f.held() + max(2*attention, activation, loss, gradientBytes*f.trained())
}

// inner returns the bytes of one tensor inside the MLP, or inside a piece of it.
func (f footprint) inner() float64 {
	pieces := 1
	if f.config.Gated {
		pieces = max(layout.CeilDiv(f.tokens, arch.MLPRows(f.config)), 1)
	}
	return f.activations(f.config.MLP) / float64(pieces)
}

// logitsPiece returns the least and the most bytes of logits that the loss of a large pass takes at a time.
func (f footprint) logitsPiece() (least, most float64) {
	rows, bytes := kernels.LogitsChunk(f.onCPU)
	usual := float64(rows * f.config.Vocab * f.compute.Size())
	return usual / 2, max(usual, float64(bytes))
}

// likely estimates the peak of a step in which so many blocks keep what they save, and the others are checkpoints.
func (f footprint) likely(keeping int) float64 {
	c, size := f.config, float64(f.compute.Size())
	held, gradients := f.held(), gradientBytes*f.trained()
	var expandedOutput, expandedMLP float64
	switch stored := f.weightType(); {
	case stored == dtype.Float32 && f.compute != stored:
		held += size * model.CountWeights(c)
	case f.compute != stored:
		expandedOutput, expandedMLP = size*float64(c.Vocab)*float64(c.Width), 2*size*float64(c.MLP)*float64(c.Width)
	case f.quantized:
		expandedMLP = 2 * size * float64(c.MLP) * float64(c.Width)
	}
	block := model.SavedBytes(c, f.compute, f.rows, f.meanLength()) / float64(max(c.Layers, 1)) // a registered family does not say
	saved := float64(keeping)*block + f.inputs(keeping)

	_, piece := f.logitsPiece()
	// The backward of a block has a few of its activations twice.
	inLoss := min(f.activations(c.Vocab), piece) + f.activations(2*c.Width) + expandedOutput
	inner := f.inner()
	inBlock := f.activations(2*c.Width) + inner + expandedMLP
	if keeping == 0 {
		inBlock += block - 2*(f.activations(c.MLP)-inner)
	}
	peak := saved + max(inLoss, inBlock) + f.outputGradient()
	switch {
	case f.parts > 1 || f.ranks:
		return held + gradients + peak
	case f.updatesInBackward():
		return held + peak
	}
	return held + max(peak, gradients+inBlock)
}

// inputs returns the bytes that the checkpoints keep, if so many blocks are not among them. On a GPU those may wait on the host.
func (f footprint) inputs(keeping int) float64 {
	c, kept := f.config, f.config.Width
	if f.attention {
		kept += c.Heads * c.HeadDim
	}
	return float64(c.Layers-keeping) * f.activations(kept)
}

// flopsPerCopiedByte is what a large card's products compute while a byte goes to the host.
const flopsPerCopiedByte = 14_000

// blockFlops returns the arithmetic of a block's forward pass: that of its products, and that of its attention.
func (f footprint) blockFlops() (products, attention float64) {
	c := f.config
	weights := c.Width * (2*(c.Heads+c.KVHeads)*c.HeadDim + 2*c.MLP)
	if c.Gated {
		weights += c.Width * c.MLP
	}
	return 2 * float64(f.tokens) * float64(weights), 2 * float64(f.tokens) * float64(f.meanLength()) * float64(c.Heads*c.HeadDim)
}

// hidesCopies reports whether a block computes for as long as what its checkpoint keeps takes to reach the host.
func (f footprint) hidesCopies() bool {
	products, attention := f.blockFlops()
	return !f.onCPU && products+attention >= flopsPerCopiedByte*f.inputs(f.config.Layers-1)
}

// comfortable returns about the least memory in which no block is computed more than twice.
func (f footprint) comfortable() float64 {
	if f.onCPU {
		return max(f.likely(0), f.least())
	}
	return max(f.offloading(0), f.least())
}

// ample returns the memory in which the run is sure to fit, however the estimate errs. A GPU's libraries borrow some.
func (f footprint) ample() float64 {
	const doubt, workspace = 0.5, 64 << 20
	bytes := f.comfortable() + doubt*(f.comfortable()-f.held())
	if f.onCPU {
		return bytes
	}
	return bytes + workspace
}

// offloading is likely if the inputs of the checkpoints wait on the host, but for the two that are in use or on their way.
func (f footprint) offloading(keeping int) float64 {
	return f.likely(keeping) - max(f.inputs(keeping+2), 0)
}

// meanLength is that of the sequences in the largest part.
func (e extent) meanLength() int { return e.tokens / max(e.rows, 1) }
