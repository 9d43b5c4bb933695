package arch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// New returns a model with weights of type d, ready for sequences of so many positions. Longer ones cost it new tables for RoPE.
// Its matrices start as init says, its biases at 0 and its norms as they scale by 1.
func New(s *tensor.Scope, c *config.Model, positions int, d dtype.DType, init nn.Initializer) *Decoder {
	return build(&workshop{s: s, c: c, dtype: d, init: init}, positions)
}

func build(w *workshop, positions int) *Decoder {
	b, s, c := Builder{workshop: w}, w.s, w.c
	network := c.Format.(Family).Build(b)
	for _, r := range b.rotations {
		r.covering(s, positions)
	}
	b.s, b.fill = nil, nil // the model outlives them
	return &Decoder{Network: network, Config: c, Weights: b.weights, rotations: b.rotations}
}

// Builder makes the layers of one model, and lists their weights under the names that it is given.
// They draw their first values in the order in which they are made.
type Builder struct {
	*workshop
	layer  int
	prefix string // of the names
}

// workshop is what all the Builders of a model share.
type workshop struct {
	s     *tensor.Scope // nil if the weights are only listed
	c     *config.Model
	dtype dtype.DType
	init  nn.Initializer
	fill  func(Weight) // nil unless projections are quantized

	weights    []Weight
	attentions []*attention
	rotations  []*rotation
}

func (b Builder) param(init nn.Initializer, shape ...int) *tensor.Param {
	if b.s == nil {
		return nil
	}
	return tensor.NewParam(b.s.Nest(func() *tensor.Tensor { return init(b.s, b.dtype, shape...) }).Donate())
}

func (b Builder) list(name string, w Weight) {
	w.Name = b.prefix + name
	b.weights = append(b.weights, w)
}

// blocks makes each layer, with its number in its names.
func (b Builder) blocks(name string, layer func(Builder) block) []block {
	blocks := make([]block, b.c.Layers)
	for i := range blocks {
		blocks[i] = layer(Builder{b.workshop, i, fmt.Sprintf("%s.%d.", name, i)})
	}
	return blocks
}

func (b Builder) vector(name string, size int, init nn.Initializer) *tensor.Param {
	p := b.param(init, size)
	b.list(name, Weight{Shape: []int{size}, Param: p})
	return p
}

// part is one of the projections that a linear layer computes together.
type part struct {
	name string
	rows int
}

func (b Builder) linear(in int, bias bool, parts ...part) *nn.Linear {
	out := 0
	for _, p := range parts {
		out += p.rows
	}
	l := &nn.Linear{Weight: b.param(b.init, out, in)}
	if bias {
		l.Bias = b.param(tensor.Zeros, out)
	}
	first := 0
	for _, p := range parts {
		b.list(p.name+".weight", Weight{Shape: []int{p.rows, in}, Param: l.Weight, Linear: l, First: first})
		if bias {
			b.list(p.name+".bias", Weight{Shape: []int{p.rows}, Param: l.Bias, First: first})
		}
		first += p.rows
	}
	return b.finished(l)
}

func (b Builder) embedding(name string, count int) *nn.Embedding {
	e := &nn.Embedding{Weight: b.param(b.init, count, b.c.Width)}
	b.list(name+".weight", Weight{Shape: []int{count, b.c.Width}, Param: e.Weight})
	return e
}

func (b Builder) tokens(name string) *nn.Embedding {
	tokens := b.embedding(name, b.c.Vocab)
	if b.c.PaddingRow != config.NoToken {
		tokens.Options = []tensor.EmbeddingOption{tensor.PaddingRow(b.c.PaddingRow)}
	}
	if b.c.Tied {
		b.weights[len(b.weights)-1].Ties = []string{OutputName}
	}
	return tokens
}

func (b Builder) output(tokens *nn.Embedding) *nn.Linear {
	if b.c.Tied {
		return &nn.Linear{Weight: tokens.Weight}
	}
	return b.linear(b.c.Width, false, part{"lm_head", b.c.Vocab})
}

func (b Builder) rmsNorm(name string, width int) nn.Layer {
	return &nn.RMSNorm{Weight: b.vector(name+".weight", width, tensor.Ones), Eps: b.c.NormEps}
}

func (b Builder) gatedMLP(gateUp ...part) nn.Layer {
	c := b.c
	mlp := &nn.SwiGLU{GateUp: b.linear(c.Width, c.MLPBias, gateUp...), Down: b.linear(c.MLP, c.MLPBias, part{"mlp.down_proj", c.Width})}
	if c.Activation != "silu" && c.Activation != "swish" {
		mlp.Activation = activations[c.Activation]
	}
	return nn.InPieces{Layer: mlp, Rows: MLPRows(c)}
}

// MLPRows returns how many positions a gated MLP takes at once. That goes by its size alone, so no choice about memory changes a sum's order.
func MLPRows(c *config.Model) int {
	const mostInner = 1 << 27 // elements
	return max(mostInner/c.MLP, 1)
}

var activations = map[string]nn.Func{
	"silu": (*tensor.Tensor).SiLU, "swish": (*tensor.Tensor).SiLU,
	"gelu": (*tensor.Tensor).GELU, "gelu_python": (*tensor.Tensor).GELU,
	"gelu_new": (*tensor.Tensor).GELUTanh, "gelu_pytorch_tanh": (*tensor.Tensor).GELUTanh, "gelu_fast": (*tensor.Tensor).GELUTanh,
	"relu": (*tensor.Tensor).ReLU,
}

func readActivation(r *config.Reader, key, usual string) string {
	name := r.Text(key, usual)
	if activations[name] == nil {
		r.Reject(key, "Slate supports "+strings.Join(slices.Sorted(maps.Keys(activations)), ", "))
	}
	return name
}
