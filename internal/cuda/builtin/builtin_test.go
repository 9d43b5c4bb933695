package builtin

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/testenv"
)

// modules lists every family.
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
	return all
}

// layoutChecks makes the compiler compare each struct of arguments with its twin in Go.
func layoutChecks(f family) string {
	name, size := "ConvolutionArgs", unsafe.Sizeof(convolutionArgs{})
	switch f {
	case biasFamily:
		name, size = "BiasArgs", unsafe.Sizeof(biasArgs{})
	case foldFamily:
		name, size = "FoldArgs", unsafe.Sizeof(foldArgs{})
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
		t.Run(fmt.Sprint(m.family, m.element, arch), func(t *testing.T) {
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
