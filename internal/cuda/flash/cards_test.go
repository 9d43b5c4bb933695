package flash_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/flash"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

// nowhere is the address of every operand, since nothing here runs.
const nowhere device.Ptr = 1 << 20

// idleCard is a card that runs nothing, and notes the kernels that it would.
type idleCard struct {
	card    codegen.Card
	kernels []*codegen.Kernel
}

func (*idleCard) Alloc(int) (device.Ptr, error)               { return nowhere, nil }
func (*idleCard) Free(device.Ptr, int)                        {}
func (*idleCard) Replace(device.Ptr, int) (device.Ptr, error) { return nowhere, nil }
func (*idleCard) Upload(device.Ptr, []byte) error             { return nil }

func (c *idleCard) Launch(launches []*device.Launch) error {
	for _, l := range launches {
		class := codegen.Classify(l)
		variants, err := class.VariantsOn(l.Program, c.card)
		if err != nil {
			return err
		}
		c.kernels = append(c.kernels, codegen.Generate(l.Program, variants[0]))
	}
	return nil
}

func causal(d dtype.DType, queries, keys, width int) *device.Attention {
	view := func(d dtype.DType, shape ...int) device.View {
		return device.View{Base: nowhere, DType: d, Layout: layout.RowMajor(shape...)}
	}
	q, k := view(d, 2, 4, queries, width), view(d, 2, 2, keys, width)
	return &device.Attention{Q: q, K: k, V: k, Out: q, LogSumExp: view(dtype.Promote(d, dtype.Float32), 2, 4, queries), Scale: 1, Causal: true}
}

func withEveryOption(a *device.Attention) *device.Attention {
	scores := layout.RowMajor(2, 4, a.Q.Sizes[2], a.K.Sizes[2])
	a.Mask, a.Bias = device.View{Base: nowhere, DType: dtype.Bool, Layout: scores}, device.View{Base: nowhere, DType: a.LogSumExp.DType, Layout: scores}
	a.SoftCap, a.Window, a.KeyLengths, a.Dropout.P = 1, 9, []int{1, 1}, 0.5
	return a
}

// kernelsOn returns the kernels that a card would get for both passes, in their order.
func kernelsOn(t *testing.T, card codegen.Card, a *device.Attention) []*codegen.Kernel {
	t.Helper()
	c := &idleCard{card: card}
	k := flash.Kernels{Device: c, TensorCores: card.HasTensorCores(), Multiprocessors: 132}
	if err := errors.Join(k.Forward(a, c), k.Backward(a, &device.AttentionGrads{Out: a.Out, Q: a.Q, K: a.K, V: a.V, Bias: a.Bias}, c)); err != nil {
		t.Fatalf("%s heads of %d on %+v: %v", a.Q.DType, a.Q.Sizes[3], card, err)
	}
	return c.kernels
}

var (
	pascal = codegen.Card{Capability: 60, SharedMemory: 48 << 10}
	ada    = codegen.Card{Capability: 89, SharedMemory: 99 << 10}
)

func TestHeadsOfAnyWidthFitEveryCard(t *testing.T) {
	testenv.Unhurried(t)
	for _, card := range []codegen.Card{pascal, ada, codegen.Hopper} {
		for d, widths := range map[dtype.DType][]int{dtype.Float64: {64, 128}, dtype.Float32: {128, 256}, dtype.BFloat16: {127, 128, 256, 512}} {
			for _, width := range widths {
				kernelsOn(t, card, withEveryOption(causal(d, 1000, 1000, width)))
			}
		}
	}
}

func TestNewLengthsSoonStopCompiling(t *testing.T) {
	testenv.Unhurried(t)
	sources := map[string]bool{}
	for queries := 129; queries < 20_000; queries += queries/2 + 1 {
		for _, keys := range []int{queries, 3*queries + 1} {
			for _, k := range kernelsOn(t, codegen.Hopper, causal(dtype.BFloat16, queries, keys, 64)) {
				sources[k.Source] = true
			}
		}
	}
	if len(sources) != 3 {
		t.Errorf("three passes took %d kernels", len(sources))
	}
}

func TestALongerCacheCompilesNothing(t *testing.T) {
	testenv.Unhurried(t)
	sources := map[string]bool{}
	for keys := 1; keys < 100_000; keys += 1 + keys*3 {
		for _, k := range kernelsOn(t, codegen.Hopper, causal(dtype.BFloat16, 1, keys, 64))[:2] {
			sources[k.Source] = true
		}
	}
	if len(sources) != 2 {
		t.Errorf("two passes took %d kernels", len(sources))
	}
}

func compile(t *testing.T, card codegen.Card, k *codegen.Kernel) {
	if _, err := nvrtc.Compile(nvrtc.Program{Name: k.Entry + ".cu", Source: k.Source, Arch: fmt.Sprint("sm_", card.Capability, k.ArchSuffix)}); err != nil {
		t.Error(err)
	}
}

func TestNVRTCCompilesAPassForEachKindOfTensorCore(t *testing.T) {
	cudatest.RequireNVRTC(t)
	compile(t, ada, kernelsOn(t, ada, causal(dtype.Float16, 32, 32, 16))[1])
	compile(t, codegen.Hopper, kernelsOn(t, codegen.Hopper, withEveryOption(causal(dtype.BFloat16, 32, 32, 16)))[2])
}

func TestNVRTCCompilesAPassForPascal(t *testing.T) {
	cudatest.WithNVRTC12(t, func() {
		compile(t, pascal, kernelsOn(t, pascal, withEveryOption(causal(dtype.BFloat16, 32, 32, 16)))[1])
	})
}
