package tutorial

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/slatetest"
	"github.com/slate/slate/tensor"
)

func TestRMSNorm(t *testing.T) {
	inputs := func(s *tensor.Scope) []*tensor.Tensor {
		random := tensor.NewGenerator(1)
		x, w := tensor.Randn(s, random, dtype.Float64, 3, 7), tensor.Randn(s, random, dtype.Float64, 7)
		return []*tensor.Tensor{x.RequireGrad(), w.RequireGrad()}
	}
	for _, device := range tensor.Devices() {
		if err := slatetest.CheckFunction(device, RMSNorm(1e-5), inputs); err != nil {
			t.Error(err)
		}
	}
}
