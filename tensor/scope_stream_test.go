package tensor_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/slate/slate/dtype"
	tt "github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestBorrowIsOneWriteThroughTheGate(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, m := tt.Leaf(s, 1, 1, 1, 1), tt.Vector(s, 1, 2, 3, 4)
		loss := x.Mul(m).Sum()
		tensor.Borrow(m.View(2, 2).Select(1, 1), func(column []float64) { column[0], column[1] = column[1], column[0] })
		tensor.Borrow(m, func(values []float64) {
			values[0] *= 10
			tt.Refused(t, s, tensor.ErrScope, func() { x.Mul(m) })
		})
		tt.Must(t, loss.Backward())
		tt.Near(t, "the values", m, 10, 4, 3, 2)
		tt.Equal(t, "the version", m.Version(), 2)
		tt.Near(t, "the gradient", x.Grad(), 1, 2, 3, 4)
		tt.Refused(t, s, tensor.ErrNoGradient, func() { tensor.Borrow(x, func([]float64) {}) })
	})
}

func TestWriteToAndReadFullStreamAnyLayout(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, shape := range [][]int{{0, 3}, {2, 3}, {1, 530, 1000}} { // the last takes several pieces
			x := tensor.Empty(s, dtype.Float64, shape...).T()
			x.CopyFrom(tensor.Ones(s, dtype.Float64, x.Numel()).CumSum(0).View(x.Shape()...))
			var file bytes.Buffer
			s.ResetPeak()
			n, err := x.WriteTo(&file)
			tt.Must(t, err)
			tt.Equal(t, "the bytes written", n, int64(8*x.Numel()))
			tt.Equal(t, "whether it took little memory", s.Stats().PeakBytes-s.Stats().InUseBytes <= 4<<20, true)
			for _, y := range []*tensor.Tensor{tensor.ZerosLike(x), tensor.ZerosLike(x.T()).T()} {
				r := io.MultiReader(bytes.NewReader(file.Bytes()), bytes.NewReader([]byte{7}))
				tt.Must(t, y.ReadFull(r))
				tt.Near(t, "the number of elements that differ", y.Ne(x).Sum(), 0)
				rest, _ := io.ReadAll(r)
				tt.Equal(t, "what is left unread", string(rest), "\x07")
			}
		}
	})
}

func TestStreamsReportTheirErrors(t *testing.T) {
	tt.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tt.Vector(s, 1, 2)
		if err := x.ReadFull(bytes.NewReader(make([]byte, 15))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a short read gave %v", err)
		}
		tt.Refused(t, s, tensor.ErrReadOnly, func() { raise(x.Detach().ReadFull(bytes.NewReader(make([]byte, 16)))) })
		tt.Near(t, "the values", x, 1, 2)
		r, w := io.Pipe()
		tt.Must(t, r.Close())
		if _, err := x.WriteTo(w); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a failed write gave %v", err)
		}
	})
}
