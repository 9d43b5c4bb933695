package builtin

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/testenv"
)

// modules lists every family. Those of attention take turns at its types, widths and options, but the widest
// float64, which needs the most shared memory, is among them.
func modules() []module {
	all := []module{
		{family: foldFamily, element: dtype.BFloat16}, {family: inputGradientFamily, element: dtype.Float16},
		{family: weightGradientFamily, element: dtype.BFloat16}, {family: convolutionFamily, element: dtype.Float64},
	}
	for element := dtype.Float64; element.Valid(); element++ {
		all = append(all, module{family: sortFamily, element: element})
		if element.IsFloat() {
			all = append(all, module{family: biasFamily, element: element})
		}
	}
	plain := func(element dtype.DType) *device.Attention { return &device.Attention{Q: device.View{DType: element}} }
	withOptions := func(element, bias dtype.DType) *device.Attention {
		a := plain(element)
		a.SoftCap, a.Dropout.P, a.Mask.Base, a.Bias = 1, 0.5, 1, device.View{Base: 1, DType: bias}
		return a
	}
	return append(all,
		attentionModule(decodeFamily, plain(dtype.BFloat16), 64), attentionModule(decodeFamily, withOptions(dtype.Float64, dtype.Float64), 128),
		attentionModule(forwardFamily, plain(dtype.Float64), 128), attentionModule(forwardFamily, withOptions(dtype.Float16, dtype.Float32), 32),
		attentionModule(backwardFamily, plain(dtype.Float32), 32), attentionModule(backwardFamily, withOptions(dtype.Float64, dtype.Float64), 128),
		attentionModule(mmaForwardFamily, withOptions(dtype.BFloat16, dtype.BFloat16), 32), attentionModule(mmaBackwardFamily, plain(dtype.Float16), 32))
}

// layoutChecks makes the compiler compare each struct of arguments with its twin in Go.
func layoutChecks(f family) string {
	name, size := "AttentionArgs", unsafe.Sizeof(attentionArgs{})
	switch f {
	case biasFamily:
		name, size = "BiasArgs", unsafe.Sizeof(biasArgs{})
	case foldFamily:
		name, size = "FoldArgs", unsafe.Sizeof(foldArgs{})
	case inputGradientFamily, weightGradientFamily, convolutionFamily:
		name, size = "ConvolutionArgs", unsafe.Sizeof(convolutionArgs{})
	case sortFamily:
		name, size = "SortArgs", unsafe.Sizeof(sortArgs{})
	}
	return fmt.Sprintf("static_assert(sizeof(%s) == %d);\n", name, size)
}

func TestEveryKernelCompilesWithoutWarnings(t *testing.T) {
	testenv.Long(t)
	compiler, err := nvrtc.Load()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	for i, m := range modules() {
		arch := []string{"sm_90", compiler.OldestArch()}[i%2]
		if m.onTensorCores() {
			arch = []string{"sm_90", "sm_80"}[i%2]
		}
		t.Run(fmt.Sprint(m.family, m.element, m.columns, arch), func(t *testing.T) {
			t.Parallel()
			program, err := m.program(arch)
			if err != nil {
				t.Fatal(err)
			}
			program.Source += layoutChecks(m.family)
			if _, log, err := nvrtc.Build(program); err != nil || log != "" {
				t.Errorf("error %v, log:\n%s", err, log)
			}
		})
	}
}
