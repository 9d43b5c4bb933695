package main

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/slate/slate/bench/internal/peer"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/examples/kernels/layers"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// measure returns what the warm steps, the first included, add to the bytes in use before them.
func (b *bench) measure(build builder) (o outcome, err error) {
	err = b.try(build, nil, func(t *trial) error {
		err := t.warm()
		o = outcome{t.s.Stats().PeakBytes - t.start, t.losses}
		return err
	})
	return o, err
}

// peaks compares the peaks of programs with those of eager PyTorch.
func (b *bench) peaks(programs []program) error {
	each := func(python *peer.Python) (err error) {
		for _, p := range programs {
			err = errors.Join(err, b.peak(p, python))
		}
		return err
	}
	if !b.peer {
		return each(nil)
	}
	return withPython(each)
}

func (b *bench) peak(p program, python *peer.Python) error {
	ours, err := b.measure(p.build)
	if err != nil {
		return err
	}
	work, losses := "Peak of "+p.name, "result "+course(ours.Losses)
	if python == nil {
		line{work: work, ours: mib(ours.Bytes), note: losses}.print()
		return nil
	}
	var theirs outcome
	if err := python.Call(&theirs, "program", b.deviceName, p.name, warmSteps); err != nil {
		return err
	}
	l := memoryLine(work+", beside eager PyTorch", ours.Bytes, theirs.Bytes, target{most: p.share})
	if p.share == 0 {
		l.target = verdict("at most 8 MiB more", ours.Bytes <= theirs.Bytes+8<<20)
	}
	l.noting(losses + ", beside " + course(theirs.Losses)).print()
	return nil
}

// object is all pointers, so the collector has to read the whole of it.
type object [8]*object

// liveObjects returns 1 GiB of small objects, each of which points to the one before it and to others nearby.
func liveObjects() *object {
	var recent [1 << 12]*object
	var last *object
	for i := range (1 << 30) / (8 * len(object{})) {
		o, at := &object{last}, rand.IntN(len(recent)-len(object{}))
		copy(o[1:], recent[at:])
		last, recent[i%len(recent)] = o, o
	}
	return last
}

// besideObjects runs body with the live objects, once the collector has finished with their making.
func besideObjects(body func() error) error {
	defer debug.FreeOSMemory()
	objects := liveObjects()
	runtime.GC()
	err := body()
	runtime.KeepAlive(objects)
	return err
}

// heap times the programs with the live objects and without them, in turns, and then runs them beside the objects under a budget.
// That is half of the saved activations for training, and for inference the peak without the objects.
func (b *bench) heap() error {
	programs := append(slices.Clone(careless), gated)
	results, budgets := make([]peer.Result, len(programs)), make([]int64, len(programs))
	timeAll := func(keep func(i int, t *trial, took time.Duration)) error {
		for i, p := range programs {
			err := b.try(p.build, nil, func(t *trial) error {
				took, err := b.timeTurn(t)
				keep(i, t, took)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	without := func(i int, t *trial, took time.Duration) {
		results[i].Theirs, budgets[i] = append(results[i].Theirs, took), t.s.Stats().PeakBytes
		if t.train {
			budgets[i] = t.halfBudget()
		}
	}
	with := func(i int, _ *trial, took time.Duration) { results[i].Ours = append(results[i].Ours, took) }
	for range min(b.plan.Rounds, 3) {
		if err := errors.Join(timeAll(without), besideObjects(func() error { return timeAll(with) })); err != nil {
			return err
		}
	}
	for i, p := range programs {
		slowdownLine("Time of "+p.name+" with 1 GiB of objects, beside none", results[i], target{most: 1.1}).print()
	}
	return besideObjects(func() (err error) {
		for i, p := range programs {
			err = errors.Join(err, b.try(p.build, []tensor.Option{tensor.MemoryBudget(budgets[i])}, func(t *trial) error {
				if err := t.warm(); err != nil {
					return err
				}
				memoryLine("Peak of "+p.name+" with the objects, beside a budget", t.s.Stats().PeakBytes, budgets[i], target{most: 1}).
					noting("result " + course(t.losses) + "; " + t.perStep()).print()
				return nil
			}))
		}
		return err
	})
}

// timeTurn returns the mean time of the steps after the first that fill a turn. A median would hide the collector.
func (b *bench) timeTurn(t *trial) (time.Duration, error) {
	_, err := t.time(1)
	var total, steps time.Duration
	for ; err == nil && total < b.plan.Turn; steps++ {
		var took time.Duration
		took, err = t.time(1)
		total += took
	}
	return total / max(steps, 1), err
}

// ops are the parts of a gated block: built in, or a user's Functions.
type ops struct {
	norm   func(x, weight *tensor.Tensor, eps float64) *tensor.Tensor
	gate   func(gate, up *tensor.Tensor) *tensor.Tensor
	linear func(x, weight, bias *tensor.Tensor) *tensor.Tensor
}

func (o ops) model(s *tensor.Scope, g *tensor.Generator) ([]*tensor.Param, func() *tensor.Tensor) {
	blocks, input := newGatedBlocks(s, g), tensor.Randn(s, g, dtype.Float32, tokens/2, width)
	apply := func(l *nn.Linear, x *tensor.Tensor) *tensor.Tensor { return o.linear(x, s.Use(l.Weight), nil) }
	return nn.Params(blocks), func() *tensor.Tensor {
		x := input
		for _, block := range blocks {
			normed := o.norm(x, s.Use(block.Gain), 1e-6)
			x = x.Add(apply(block.Down, o.gate(apply(block.Gate, normed), apply(block.Up, normed))))
		}
		return x
	}
}

// functions compares the peak of gated blocks that have a user's Function with that of blocks of built-in ops.
func (b *bench) functions() error {
	builtIn := ops{(*tensor.Tensor).RMSNorm, tensor.SwiGLU, (*tensor.Tensor).Linear}
	want, err := b.measure(training(builtIn.model))
	if err != nil {
		return err
	}
	for _, c := range []struct {
		name string
		ops  ops
	}{
		{"RMSNorm", ops{layers.RMSNorm, builtIn.gate, builtIn.linear}},
		{"SwiGLU", ops{builtIn.norm, layers.SwiGLU, builtIn.linear}},
		{"Linear", ops{builtIn.norm, builtIn.gate, layers.Linear}},
	} {
		got, err := b.measure(training(c.ops.model))
		if err != nil {
			return err
		}
		memoryLine("Peak with "+c.name+" as a Function, beside the built-in op", got.Bytes, want.Bytes, target{most: 1}).
			noting("result " + course(got.Losses) + ", beside " + course(want.Losses)).print()
	}
	return nil
}
