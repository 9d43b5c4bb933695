package tensor_test

import (
	"testing"

	"github.com/slate/slate/internal/bridge"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestAValueThatIsReadLaterHidesNoFault(t *testing.T) {
	readLater := bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]().ReadLater
	onCards(t, func(t *testing.T, d tensor.Device) {
		tt.Run(t, d, func(s *tensor.Scope) {
			x := tensor.FromSlice(s, []int64{5, 6, 7})
			pick := func(index float64) *tensor.Tensor { return x.Gather(0, x.Narrow(0, 0, 1).AddScalar(index-5)) }
			read := readLater(pick(2))
			pick(0)
			tt.Equal(t, "a value with work after it", read()[0], 7)

			y := x.Clone()
			read = readLater(y.Narrow(0, 1, 1))
			y.Narrow(0, 0, 1).AddScalarInPlace(10)
			tt.Equal(t, "one whose neighbour is written meanwhile", read()[0], 6)

			read = readLater(pick(3))
			tt.Refused(t, s, tensor.ErrIndex, func() { read() })

			read = readLater(pick(0))
			read()
			pick(4)
			tt.Refused(t, s, tensor.ErrIndex, func() { tensor.ToSlice[int64](x) })
		})
	})
}
