package main

import (
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// config is the part of config.json that a BERT needs.
type config struct {
	Type       string  `json:"model_type"`
	Activation string  `json:"hidden_act"`
	Vocab      int     `json:"vocab_size"`
	Positions  int     `json:"max_position_embeddings"`
	Segments   int     `json:"type_vocab_size"`
	Width      int     `json:"hidden_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	MLP        int     `json:"intermediate_size"`
	Eps        float64 `json:"layer_norm_eps"`
}

// bert is an encoder. The tags give its Params the names that they have in transformers' files.
type bert struct {
	words     *nn.Embedding `slate:"embeddings.word_embeddings"`
	positions *nn.Embedding `slate:"embeddings.position_embeddings"`
	segments  *nn.Embedding `slate:"embeddings.token_type_embeddings"`
	norm      *nn.LayerNorm `slate:"embeddings.LayerNorm"`
	layers    []*layer      `slate:"encoder.layer"`
}

type layer struct {
	heads         int
	query         *nn.Linear    `slate:"attention.self.query"`
	key           *nn.Linear    `slate:"attention.self.key"`
	value         *nn.Linear    `slate:"attention.self.value"`
	out           *nn.Linear    `slate:"attention.output.dense"`
	attentionNorm *nn.LayerNorm `slate:"attention.output.LayerNorm"`
	up            *nn.Linear    `slate:"intermediate.dense"`
	down          *nn.Linear    `slate:"output.dense"`
	mlpNorm       *nn.LayerNorm `slate:"output.LayerNorm"`
}

// newBERT returns a model whose weights are still to be loaded.
func newBERT(s *tensor.Scope, c config) *bert {
	empty := nn.Init(tensor.Empty)
	embedding := func(count int) *nn.Embedding { return nn.NewEmbedding(s, nil, count, c.Width, empty) }
	linear := func(in, out int) *nn.Linear { return nn.NewLinear(s, nil, in, out, empty) }
	norm := func() *nn.LayerNorm { return nn.NewLayerNorm(s, c.Width, c.Eps) }
	m := &bert{words: embedding(c.Vocab), positions: embedding(c.Positions), segments: embedding(c.Segments), norm: norm()}
	for range c.Layers {
		m.layers = append(m.layers, &layer{
			heads: c.Heads, query: linear(c.Width, c.Width), key: linear(c.Width, c.Width), value: linear(c.Width, c.Width),
			out: linear(c.Width, c.Width), attentionNorm: norm(),
			up: linear(c.Width, c.MLP), down: linear(c.MLP, c.Width), mlpNorm: norm(),
		})
	}
	return m
}

// forward maps the ids of some sentences, end to end and with no padding, to [tokens, width].
func (m *bert) forward(ids *tensor.Tensor, lengths []int) *tensor.Tensor {
	s := ids.Scope()
	firstSegment := s.Use(m.segments.Weight).Select(0, 0)
	x := m.norm.Forward(m.words.Forward(ids).Add(firstSegment).Add(m.positions.Forward(nn.PackedPositions(s, lengths))))
	for _, l := range m.layers {
		x = l.forward(x, lengths)
	}
	return x
}

func (l *layer) forward(x *tensor.Tensor, lengths []int) *tensor.Tensor {
	tokens := x.Size(0)
	heads := func(of *nn.Linear) *tensor.Tensor { return of.Forward(x).View(1, tokens, l.heads, -1).Transpose(1, 2) }
	mixed := tensor.Attention(heads(l.query), heads(l.key), heads(l.value), tensor.Packed(lengths))
	h := l.attentionNorm.Forward(x.Add(l.out.Forward(mixed.Transpose(1, 2).Reshape(tokens, -1))))
	return l.mlpNorm.Forward(h.Add(l.down.Forward(l.up.Forward(h).GELU())))
}
