package nn_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func TestAFewRowsReadNF4AsItIsStored(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const in, out = 192, 403
	for i, d := range []dtype.DType{dtype.Float32, dtype.BFloat16, dtype.Float16} {
		tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			l := nn.NewLinear(s, tensor.NewGenerator(1), in, out, nn.DType(d), nn.Bias(i > 0))
			releaseLater(t, l)
			l.QuantizeNF4(s)
			releaseLater(t, l.NF4)
			x := tensortest.Normal(s, rand.New(rand.NewPCG(1, 2)), d, in, []int{1, 4, 3}[i]).T()
			runtime.GOMAXPROCS(1)
			s.ResetPeak()
			before := s.Stats().InUseBytes
			got := l.Forward(x)
			if grown := s.Stats().PeakBytes - before; grown > in*out/2 {
				t.Errorf("%v: the product took %d bytes, as if the weight were expanded", d, grown)
			}
			tensortest.Same(t, fmt.Sprint(d), got, inPlainOps(l, x), tensortest.Tolerance(d))
			runtime.GOMAXPROCS(3)
			tensortest.Same(t, "on more threads", l.Forward(x), got, 0)
		})
	}
}
