package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Weight is one tensor of transformers' checkpoints: some rows of a Param, since the layers here
// keep together what one product computes.
type Weight struct {
	Name string

	shape      []int // as it is stored
	layer      func(*Model) nn.Layer
	first      int  // row of the Param
	transposed bool // GPT-2 stores a linear layer's weight as [in, out]
}

// Param returns the Param of m that holds the weight. Package nn names them "weight" and "bias", as transformers does.
func (w Weight) Param(m *Model) *tensor.Param {
	params := nn.NamedParams(w.layer(m))
	return params[slices.IndexFunc(params, func(p nn.NamedParam) bool { return strings.HasSuffix(w.Name, "."+p.Name) })].Param
}

// Of returns the weight's view of t, which is the value or the gradient of its Param.
func (w Weight) Of(t *tensor.Tensor) *tensor.Tensor {
	if w.transposed {
		return t.T()
	}
	return t.Narrow(0, w.first, w.shape[0])
}

const outputName = "lm_head.weight"

// Weights lists a model's tensors under transformers' names, the token embedding first. A tied output layer
// is left out, as transformers leaves it. It needs only the config, so a file is checked before anything is built.
func Weights(c *config.Model) []Weight {
	var list weights
	if c.Type == config.GPT2 {
		list.addGPT2(c)
	} else {
		list.addLlama(c)
	}
	if !c.Tied {
		list.add("lm_head", Weight{shape: []int{c.Vocab, c.Width}, layer: func(m *Model) nn.Layer { return m.output }}, false)
	}
	return list
}

type weights []Weight

func (list *weights) addLlama(c *config.Model) {
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	list.add("model.embed_tokens", Weight{shape: []int{c.Vocab, c.Width}, layer: tokenEmbedding}, false)
	for i := range c.Layers {
		add := func(name string, part func(*block) nn.Layer, bias bool, first int, shape ...int) {
			list.add(fmt.Sprintf("model.layers.%d.%s", i, name), Weight{shape: shape, layer: inBlock(i, part), first: first}, bias)
		}
		gateUp := func(b *block) nn.Layer { return b.mlp.(*nn.SwiGLU).GateUp }
		down := func(b *block) nn.Layer { return b.mlp.(*nn.SwiGLU).Down }
		add("input_layernorm", attentionNorm, false, 0, c.Width)
		add("self_attn.q_proj", attentionIn, c.QKVBias, 0, queries, c.Width)
		add("self_attn.k_proj", attentionIn, c.QKVBias, queries, keys, c.Width)
		add("self_attn.v_proj", attentionIn, c.QKVBias, queries+keys, keys, c.Width)
		add("self_attn.o_proj", attentionOut, c.OutBias, 0, c.Width, queries)
		add("post_attention_layernorm", mlpNorm, false, 0, c.Width)
		add("mlp.gate_proj", gateUp, c.MLPBias, 0, c.MLP, c.Width)
		add("mlp.up_proj", gateUp, c.MLPBias, c.MLP, c.MLP, c.Width)
		add("mlp.down_proj", down, c.MLPBias, 0, c.Width, c.MLP)
	}
	list.add("model.norm", Weight{shape: []int{c.Width}, layer: lastNorm}, false)
}

func (list *weights) addGPT2(c *config.Model) {
	list.add("transformer.wte", Weight{shape: []int{c.Vocab, c.Width}, layer: tokenEmbedding}, false)
	list.add("transformer.wpe", Weight{shape: []int{c.Context, c.Width}, layer: func(m *Model) nn.Layer { return m.positions }}, false)
	for i := range c.Layers {
		add := func(name string, part func(*block) nn.Layer, shape ...int) {
			list.add(fmt.Sprintf("transformer.h.%d.%s", i, name), Weight{shape: shape, layer: inBlock(i, part), transposed: len(shape) == 2}, true)
		}
		add("ln_1", attentionNorm, c.Width)
		add("attn.c_attn", attentionIn, c.Width, 3*c.Width)
		add("attn.c_proj", attentionOut, c.Width, c.Width)
		add("ln_2", mlpNorm, c.Width)
		add("mlp.c_fc", func(b *block) nn.Layer { return b.mlp.(*plainMLP).up }, c.Width, c.MLP)
		add("mlp.c_proj", func(b *block) nn.Layer { return b.mlp.(*plainMLP).down }, c.MLP, c.Width)
	}
	list.add("transformer.ln_f", Weight{shape: []int{c.Width}, layer: lastNorm}, true)
}

// add lists a layer's weight and, if it has one, the bias of the same outputs.
func (list *weights) add(prefix string, w Weight, bias bool) {
	w.Name = prefix + ".weight"
	*list = append(*list, w)
	if !bias {
		return
	}
	outputs := w.shape[0]
	if w.transposed {
		outputs = w.shape[1]
	}
	*list = append(*list, Weight{Name: prefix + ".bias", shape: []int{outputs}, layer: w.layer, first: w.first})
}

func inBlock(i int, part func(*block) nn.Layer) func(*Model) nn.Layer {
	return func(m *Model) nn.Layer { return part(m.blocks[i]) }
}

func tokenEmbedding(m *Model) nn.Layer { return m.tokens }
func lastNorm(m *Model) nn.Layer       { return m.norm }
func attentionNorm(b *block) nn.Layer  { return b.attentionNorm }
func attentionIn(b *block) nn.Layer    { return b.attention.QKV }
func attentionOut(b *block) nn.Layer   { return b.attention.Out }
func mlpNorm(b *block) nn.Layer        { return b.mlpNorm }
