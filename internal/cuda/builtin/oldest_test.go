package builtin

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/nvrtc"
)

func TestKernelsCompileForPascal(t *testing.T) {
	cudatest.WithNVRTC12(t, func() {
		for _, f := range []family{sortFamily, biasFamily, foldFamily, weightGradientFamily} {
			program, err := module{family: f, element: dtype.Float16}.program("sm_60")
			if err == nil {
				_, err = nvrtc.Compile(program)
			}
			if err != nil {
				t.Error(err)
			}
		}
	})
}
