package model

import (
	"fmt"
	"slices"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Weight is one tensor of transformers' checkpoints: some rows of a Param, since the layers here
// keep together what one product computes.
type Weight struct {
	Name  string
	Param *tensor.Param

	first, rows int
	transposed  bool // GPT-2 stores a linear layer's weight as [in, out]
}

// Of returns the weight's view of t, which is the value or the gradient of its Param.
func (w Weight) Of(t *tensor.Tensor) *tensor.Tensor {
	t = t.Narrow(0, w.first, w.rows)
	if w.transposed {
		return t.T()
	}
	return t
}

func (w Weight) shape() []int {
	shape := w.Param.Shape()
	if shape[0] = w.rows; w.transposed {
		slices.Reverse(shape)
	}
	return shape
}

const outputName = "lm_head.weight"

// Weights lists the model's tensors under transformers' names, the token embedding first.
// A tied output layer is left out, as transformers leaves it.
func (m *Model) Weights() []Weight {
	var list weights
	if m.Config.Type == config.GPT2 {
		list.addGPT2(m)
	} else {
		list.addLlama(m)
	}
	if !m.Config.Tied {
		list = append(list, Weight{Name: outputName, Param: m.output.Weight, rows: m.Config.Vocab})
	}
	return list
}

type weights []Weight

func (list *weights) addLlama(m *Model) {
	c := m.Config
	queries, keys := c.Heads*c.HeadDim, c.KVHeads*c.HeadDim
	list.add("model.embed_tokens", m.tokens)
	for i, b := range m.blocks {
		at, mlp := fmt.Sprintf("model.layers.%d.", i), b.mlp.(*nn.SwiGLU)
		list.add(at+"input_layernorm", b.attentionNorm)
		list.addRows(at+"self_attn.q_proj", b.attention.QKV, 0, queries)
		list.addRows(at+"self_attn.k_proj", b.attention.QKV, queries, keys)
		list.addRows(at+"self_attn.v_proj", b.attention.QKV, queries+keys, keys)
		list.add(at+"self_attn.o_proj", b.attention.Out)
		list.add(at+"post_attention_layernorm", b.mlpNorm)
		list.addRows(at+"mlp.gate_proj", mlp.GateUp, 0, c.MLP)
		list.addRows(at+"mlp.up_proj", mlp.GateUp, c.MLP, c.MLP)
		list.add(at+"mlp.down_proj", mlp.Down)
	}
	list.add("model.norm", m.norm)
}

func (list *weights) addGPT2(m *Model) {
	list.add("transformer.wte", m.tokens)
	list.add("transformer.wpe", m.positions)
	for i, b := range m.blocks {
		at, mlp := fmt.Sprintf("transformer.h.%d.", i), b.mlp.(*plainMLP)
		list.add(at+"ln_1", b.attentionNorm)
		list.addTransposed(at+"attn.c_attn", b.attention.QKV)
		list.addTransposed(at+"attn.c_proj", b.attention.Out)
		list.add(at+"ln_2", b.mlpNorm)
		list.addTransposed(at+"mlp.c_fc", mlp.up)
		list.addTransposed(at+"mlp.c_proj", mlp.down)
	}
	list.add("transformer.ln_f", m.norm)
}

// add lists a layer's Params, which nn names "weight" and "bias" as transformers does, and returns the new entries.
func (list *weights) add(prefix string, layer nn.Layer) []Weight {
	start := len(*list)
	for _, p := range nn.NamedParams(layer) {
		*list = append(*list, Weight{Name: prefix + "." + p.Name, Param: p.Param, rows: p.Param.Shape()[0]})
	}
	return (*list)[start:]
}

func (list *weights) addRows(prefix string, layer *nn.Linear, first, rows int) {
	added := list.add(prefix, layer)
	for i := range added {
		added[i].first, added[i].rows = first, rows
	}
}

func (list *weights) addTransposed(prefix string, layer *nn.Linear) {
	list.add(prefix, layer)[0].transposed = true
}
