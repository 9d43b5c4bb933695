package kernels

import (
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/kernel"
)

func TestTheMostRanksFitEveryCardThatHasBFloat16(t *testing.T) {
	const size = 64
	for _, k := range []*kernel.Kernel{AdaptedSwiGLU, AdaptedSwiGLUGrad} {
		p := testenv.Must((*ir.Handle)(k).Program())
		p = testenv.Must(p.Specialize(slices.Repeat([]dtype.DType{dtype.BFloat16}, len(p.Tensors)), nil))
		l := device.Launch{Program: p, Sizes: slices.Repeat([]int{size}, len(p.Dims))}
		for _, arg := range p.Tensors {
			l.Args = append(l.Args, device.View{DType: arg.DType, Layout: layout.RowMajor(l.Sizes[:len(arg.Dims)]...)})
		}
		class := codegen.Classify(&l)
		if _, err := class.VariantsOn(p, codegen.Card{Capability: 86, SharedMemory: 99 << 10}); err != nil {
			t.Error(err)
		}
	}
}
