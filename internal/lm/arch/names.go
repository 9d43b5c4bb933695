package arch

import (
	"slices"
	"strings"

	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Weight is one tensor of transformers' checkpoints: some rows of a Param, since the layers here
// keep together what one product computes.
type Weight struct {
	Name  string
	Shape []int // as it is stored

	layer      func(*Decoder) nn.Layer
	first      int  // row of the Param
	transposed bool // a linear layer's weight is stored as [in, out]
}

// Param returns the Param of m that holds the weight. Package nn names them "weight" and "bias", as transformers does.
func (w Weight) Param(m *Decoder) *tensor.Param {
	params := nn.NamedParams(w.layer(m))
	return params[slices.IndexFunc(params, func(p nn.NamedParam) bool { return strings.HasSuffix(w.Name, "."+p.Name) })].Param
}

// Of returns the weight's view of t, which is the value or the gradient of its Param.
func (w Weight) Of(t *tensor.Tensor) *tensor.Tensor {
	if w.transposed {
		return t.T()
	}
	return t.Narrow(0, w.first, w.Shape[0])
}

// OutputName is that of the output layer's weight.
const OutputName = "lm_head.weight"

// Weights lists a model's tensors under transformers' names, the token embedding first. A tied output layer
// is left out, as transformers leaves it. It needs only the config, so a file is checked before anything is built.
func Weights(c *config.Model) []Weight {
	list := weights(families[c.Type].Weights(c))
	if !c.Tied {
		list.add("lm_head", Weight{Shape: []int{c.Vocab, c.Width}, layer: func(m *Decoder) nn.Layer { return m.output }}, false)
	}
	return list
}

type weights []Weight

// add lists a layer's weight and, if it has one, the bias of the same outputs.
func (list *weights) add(prefix string, w Weight, bias bool) {
	w.Name = prefix + ".weight"
	*list = append(*list, w)
	if !bias {
		return
	}
	outputs := w.Shape[0]
	if w.transposed {
		outputs = w.Shape[1]
	}
	*list = append(*list, Weight{Name: prefix + ".bias", Shape: []int{outputs}, layer: w.layer, first: w.first})
}

func inBlock(i int, part func(*block) nn.Layer) func(*Decoder) nn.Layer {
	return func(m *Decoder) nn.Layer { return part(m.blocks[i]) }
}

func tokenEmbedding(m *Decoder) nn.Layer { return m.tokens }
func lastNorm(m *Decoder) nn.Layer       { return m.norm }
func attentionNorm(b *block) nn.Layer    { return b.attentionNorm }
func attentionIn(b *block) nn.Layer      { return b.attention.QKV }
func attentionOut(b *block) nn.Layer     { return b.attention.Out }
func mlpNorm(b *block) nn.Layer          { return b.mlpNorm }
