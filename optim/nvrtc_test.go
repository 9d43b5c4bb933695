package optim

import (
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/kernel"
)

func TestKernelsCompileForAGPU(t *testing.T) {
	cudatest.RequireNVRTC(t)
	compile := func(k *kernel.Kernel, first, others dtype.DType) {
		p, err := (*ir.Handle)(k).Program()
		testenv.Check(t, err)
		types := slices.Repeat([]dtype.DType{others}, len(p.Tensors))
		types[0] = first
		p, err = (*ir.Handle)(k).Specialize(types)
		testenv.Check(t, err)
		cudatest.Compile(t, p)
	}
	for _, d := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16, dtype.Float16} {
		wide := dtype.Promote(d, dtype.Float32)
		compile(adamWKernel(adamWForm{adamWUse{destination{d, true}, true, true}, false}), d, wide)
		compile(adamWKernel(adamWForm{adamWUse{destination: destination{d, false}}, true}), d, wide)
		whole := []dtype.DType{wide, wide, d, dtype.Uint8, dtype.Uint8, wide, d, dtype.Uint8, dtype.Uint8, wide, dtype.Uint8}
		p, err := (*ir.Handle)(adamW8bitKernel(adamW8bitForm{d, 2})).Specialize(whole[:len(whole)-remaindersAt-1+adamW8bit{}.moments(d)])
		testenv.Check(t, err)
		cudatest.Compile(t, p)
		compile(sgdKernel(sgdForm{destination{d, false}, true, true, true}), d, wide)
		for _, k := range []*kernel.Kernel{sumSquares(squaresForm{squaresOf(wide), 1}), clipFactors, clip} {
			compile(k, wide, wide)
		}
	}
}

// Whether an update writes the copy depends on the memory at hand, so it must change no bit of a float32 Param.
func TestWritingTheCopyAllowsNoApproximation(t *testing.T) {
	approximates := func(d dtype.DType) bool {
		k := (*ir.Handle)(adamWKernel(adamWForm{adamWUse{destination: destination{d, true}}, false}))
		p := testenv.Must(k.Specialize([]dtype.DType{d, dtype.Float32, dtype.Float32, dtype.Float32, dtype.BFloat16}))
		return slices.ContainsFunc(p.Instrs, func(in ir.Instr) bool { return in.Approximate })
	}
	if wide, half := approximates(dtype.Float32), approximates(dtype.Float16); wide || !half {
		t.Errorf("the update of a float32 Param approximates: %t; that of a float16 one: %t", wide, half)
	}
}
