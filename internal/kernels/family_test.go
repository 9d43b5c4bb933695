package kernels

import (
	"fmt"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/ir"
)

// The values of these kernels are checked through the ops of package tensor.
func TestFamiliesCompileForAGPU(t *testing.T) {
	const f32, bf16, i64 = dtype.Float32, dtype.BFloat16, dtype.Int64
	for _, c := range []struct {
		families []Family
		types    []dtype.DType
	}{
		{[]Family{Uniform.Family, Normal.Family}, []dtype.DType{bf16}},
		{[]Family{Integers.Family}, []dtype.DType{dtype.Bool}},
		{[]Family{Dropout.Family, Softmax.Along, Softmax.Across, LogSoftmax.Along, LogSoftmax.Across, CumSum, CumSumFromEnd}, []dtype.DType{bf16, bf16}},
		{[]Family{SoftmaxGrad.Along, SoftmaxGrad.Across, LogSoftmaxGrad.Along, LogSoftmaxGrad.Across}, []dtype.DType{f32, f32, f32}},
		{[]Family{LogSumExp}, []dtype.DType{bf16, f32, f32, bf16}},
		{[]Family{Flip, Band}, []dtype.DType{dtype.Bool, dtype.Bool}},
		{[]Family{Max, Min, CumSum}, []dtype.DType{dtype.Uint8, dtype.Uint8}},
		{[]Family{ArgMax, ArgMin}, []dtype.DType{i64, dtype.Float64}},
		{[]Family{Gather, GatherAcross}, []dtype.DType{bf16, bf16, dtype.Int32}},
		{[]Family{ScatterAdd, ScatterAddAcross}, []dtype.DType{f32, bf16, i64}},
	} {
		for _, family := range c.families {
			for _, batchDims := range []int{1, 6} {
				generic, err := (*ir.Handle)(family(batchDims)).Program()
				if err != nil {
					t.Fatal(err)
				}
				t.Run(fmt.Sprint(generic.Name, batchDims), func(t *testing.T) {
					t.Parallel()
					p, err := generic.Specialize(c.types, make([]ir.Number, len(generic.Scalars)))
					if err != nil {
						t.Fatal(err)
					}
					cudatest.Compile(t, p)
				})
			}
		}
	}
}
