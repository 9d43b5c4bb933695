package main

import (
	"fmt"
	"math"
	"time"

	"github.com/slate/slate/bench/internal/lm"
	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/units"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// pause outlasts the spinning of the other side's idle threads.
const pause = 50 * time.Millisecond

// compare adds a row for the work that prepare returns, which is run in a frame each time.
func (b *bench) compare(name string, target float64, theirs peer.Timer, prepare func(s *tensor.Scope, g *tensor.Generator) func() error) error {
	return tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		work := prepare(s, tensor.NewGenerator(1))
		result, err := peer.Compare(peer.Loop(func() error { return s.Do(work) }, nil), theirs, peer.Plan{Rounds: b.short, Pause: pause})
		if err == nil {
			b.table.Add(name, result, target)
		}
		return err
	})
}

// products times 1024³, and the three products of each linear layer of smollm2-135m.
func (b *bench) products() error { return b.productsOf(dtype.Float32, dtype.Float64) }

func (b *bench) productsInBFloat16() error { return b.productsOf(dtype.BFloat16) }

// productsOf does the layers in the first of the types.
func (b *bench) productsOf(types ...dtype.DType) error {
	for _, d := range types {
		if err := b.product(1024, 1024, 1024, "NN", d); err != nil {
			return err
		}
	}
	const tokens = 2048
	for _, layer := range []struct{ in, out int }{{576, 960}, {576, 576}, {576, 3072}, {1536, 576}, {576, 49152}} {
		for _, p := range []struct {
			m, k, n int
			form    string
		}{{tokens, layer.in, layer.out, "NT"}, {tokens, layer.out, layer.in, "NN"}, {layer.out, tokens, layer.in, "TN"}} {
			if err := b.product(p.m, p.k, p.n, p.form, types[0]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) product(m, k, n int, form string, d dtype.DType) error {
	name := fmt.Sprintf("Product %d × %d × %d, %s, %s", m, k, n, form, d)
	return b.compare(name, 0.9, b.python.Case("product", m, k, n, form, d.String()), func(s *tensor.Scope, g *tensor.Generator) func() error {
		operand := func(form byte, rows, columns int) *tensor.Tensor {
			if form == 'T' {
				return tensor.Randn(s, g, d, columns, rows).T()
			}
			return tensor.Randn(s, g, d, rows, columns)
		}
		left, right := operand(form[0], m, k), operand(form[1], k, n)
		return func() error { return peer.Finish(left.MatMul(right)) }
	})
}

func (b *bench) mlp() error {
	const batch = 256
	widths := []int{784, 1024, 1024, 10}
	return b.compare("Step of an MLP 784-1024-1024-10, batch 256, SGD", 1.1, b.python.Case("mlp", batch, widths),
		func(s *tensor.Scope, g *tensor.Generator) func() error {
			var params []*tensor.Param
			for i, out := range widths[1:] {
				bound := 1 / math.Sqrt(float64(widths[i]))
				for _, shape := range [][]int{{out, widths[i]}, {out}} {
					params = append(params, tensor.NewParam(tensor.Empty(s, dtype.Float32, shape...).UniformInPlace(-bound, bound, g).Donate()))
				}
			}
			opt := optim.SGD(params, 1e-3)
			x, target := tensor.Randn(s, g, dtype.Float32, batch, widths[0]), tensor.RandInt(s, g, dtype.Int64, 0, 10, batch)
			loss := func() *tensor.Tensor {
				h := x.Linear(s.Use(params[0]), s.Use(params[1]))
				for i := 2; i < len(params); i += 2 {
					h = h.ReLU().Linear(s.Use(params[i]), s.Use(params[i+1]))
				}
				return tensor.CrossEntropy(h, target)
			}
			return func() error {
				defer opt.ZeroGrad()
				if err := s.Nest(loss).Backward(); err != nil {
					return err
				}
				return opt.Step(s)
			}
		})
}

func (b *bench) trackedProduct() error {
	const n = 16
	return b.compare("A tracked product of 16 elements, with its backward", 4, b.python.Case("tracked_product", n),
		func(s *tensor.Scope, g *tensor.Generator) func() error {
			x, y := tensor.Randn(s, g, dtype.Float32, n).RequireGrad(), tensor.Randn(s, g, dtype.Float32, n).RequireGrad()
			return func() error { return x.Mul(y).Sum().Backward() }
		})
}

// attentionMemory measures the peak of attention with its backward, workspaces included, at two lengths.
func (b *bench) attentionMemory() error {
	var peaks []int64
	for _, tokens := range []int{512, 5120} {
		err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
			g := tensor.NewGenerator(1)
			heads := func(count int) *tensor.Tensor {
				return tensor.Randn(s, g, dtype.Float32, 1, count, tokens, 64).RequireGrad()
			}
			defer func() { peaks = append(peaks, s.Stats().PeakBytes) }()
			return tensor.Attention(heads(9), heads(3), heads(3), tensor.Causal()).Sum().Backward()
		})
		if err != nil {
			return err
		}
	}
	growth := float64(peaks[1]) / float64(peaks[0])
	b.notes = append(b.notes, fmt.Sprintf("Attention with its backward peaks at %s on 512 tokens and %s on 5,120: %.1f times (linear is at most 10: %s).",
		units.Bytes(peaks[0]), units.Bytes(peaks[1]), growth, lm.Verdict(growth <= 10)))
	return nil
}
