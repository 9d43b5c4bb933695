package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

const headWidth = 64

type size struct{ layers, width, vocabulary, batch, length int }

func (z *size) list() []int { return []int{z.layers, z.width, z.vocabulary, z.batch, z.length} }

func (z *size) String() string {
	return fmt.Sprintf("%d,%d,%d,%d,%d", z.layers, z.width, z.vocabulary, z.batch, z.length)
}

func (z *size) Set(text string) error {
	_, err := fmt.Sscanf(text, "%d,%d,%d,%d,%d", &z.layers, &z.width, &z.vocabulary, &z.batch, &z.length)
	if err != nil || slices.Min(z.list()) < 1 || z.width%headWidth != 0 {
		return errors.New("give five positive numbers, with a width that is a multiple of 64")
	}
	return nil
}

// unitRMS is an RMS norm with no weight, computed in float32.
func unitRMS(x *tensor.Tensor) *tensor.Tensor {
	wide := x.To(dtype.Float32)
	scale := wide.Square().MeanKeepDim(-1).AddScalar(1e-6).Rsqrt()
	return wide.Mul(scale).To(x.DType())
}

type rotary struct{ cos, sin *tensor.Tensor }

func (r rotary) turn(x *tensor.Tensor) *tensor.Tensor {
	halves := x.Chunk(-1, 2)
	low := halves[0].Mul(r.cos).Add(halves[1].Mul(r.sin))
	high := halves[1].Mul(r.cos).Sub(halves[0].Mul(r.sin))
	return tensor.Cat(-1, low, high)
}

type decoderLayer struct{ Query, Key, Value, Mix, Expand, Shrink *nn.Linear }

func (l *decoderLayer) forward(x *tensor.Tensor, r rotary) *tensor.Tensor {
	normed, byHead := unitRMS(x), []int{x.Size(0), x.Size(1), -1, headWidth}
	query := unitRMS(r.turn(l.Query.Forward(normed).View(byHead...))).Transpose(1, 2)
	key := unitRMS(r.turn(l.Key.Forward(normed).View(byHead...))).Transpose(1, 2)
	value := l.Value.Forward(normed).View(byHead...).Transpose(1, 2)
	attended := tensor.Attention(query, key, value, tensor.Causal()).Transpose(1, 2).Flatten(2, 3)
	x = x.Add(l.Mix.Forward(attended))
	hidden := l.Expand.Forward(unitRMS(x)).ReLU().Square()
	return x.Add(l.Shrink.Forward(hidden))
}

type decoder struct {
	Embed  *nn.Embedding
	Layers []*decoderLayer
	Head   *nn.Linear
}

// style is a way to write the transformer: as it comes, or with each layer and the loss in a Nest.
type style struct {
	name  string
	frame func(s *tensor.Scope, body func() *tensor.Tensor) *tensor.Tensor
}

var styles = []style{
	{"no Nest", func(_ *tensor.Scope, body func() *tensor.Tensor) *tensor.Tensor { return body() }},
	{"nested layers", (*tensor.Scope).Nest},
}

func (d *decoder) loss(text *tensor.Tensor, r rotary, st style) *tensor.Tensor {
	const limit = 15
	length := text.Size(1) - 1
	x := d.Embed.Forward(text.Narrow(1, 0, length))
	for _, l := range d.Layers {
		x = st.frame(x.Scope(), func() *tensor.Tensor { return l.forward(x, r) })
	}
	logits := d.Head.Forward(unitRMS(x)).To(dtype.Float32)
	capped := logits.DivScalar(limit).Tanh().MulScalar(limit)
	return tensor.CrossEntropy(capped.Flatten(0, 1), text.Narrow(1, 1, length).Flatten(0, 1))
}

// transformer trains with AdamW: in float32 on the CPU, and in mixed precision on a GPU. A budget of 0 is none.
func (b *bench) transformer(st style, budget int64, use func(*trial) error) error {
	z, compute, options := b.size, dtype.Float32, []tensor.Option{tensor.MemoryBudget(budget)}
	if !b.device.IsCPU() {
		compute = dtype.BFloat16
		options = append(options, tensor.ComputeDType(compute))
	}
	return b.try(func(s *tensor.Scope, g *tensor.Generator) job {
		dense := func(in, out int) *nn.Linear { return nn.NewLinear(s, g, in, out, nn.Bias(false)) }
		w := z.width
		d := &decoder{Embed: nn.NewEmbedding(s, g, z.vocabulary, w), Head: dense(w, z.vocabulary)}
		for range z.layers {
			d.Layers = append(d.Layers, &decoderLayer{dense(w, w), dense(w, w), dense(w, w), dense(w, w), dense(w, 4*w), dense(4*w, w)})
		}
		phase := tensor.Randn(s, g, dtype.Float32, z.length, 1, headWidth/2)
		r := rotary{phase.Cos().To(compute), phase.Sin().To(compute)}
		text := tensor.RandInt(s, g, dtype.Int64, 0, int64(z.vocabulary), z.batch, z.length+1)
		loss := func() *tensor.Tensor { return st.frame(s, func() *tensor.Tensor { return d.loss(text, r, st) }) }
		return job{params: nn.Params(d), loss: loss, train: true, opt: optim.AdamW(nn.Params(d), 1e-4)}
	}, options, use)
}
