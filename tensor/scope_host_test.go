package tensor_test

import (
	"reflect"
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestRows(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		rows := tensor.ToRows[float32](tensor.FromRows(s, [][]int{{1, 2, 3}, {4, 5, 6}}).T())
		rows[0] = append(rows[0], 9) // must not reach the next row
		if want := [][]float32{{1, 4, 9}, {2, 5}, {3, 6}}; !reflect.DeepEqual(rows, want) {
			t.Errorf("got %v, want %v", rows, want)
		}
		for _, empty := range [][][]bool{{}, {{}, {}}} {
			if got := tensor.ToRows[bool](tensor.FromRows(s, empty)); !reflect.DeepEqual(got, empty) {
				t.Errorf("got %v, want %v", got, empty)
			}
		}
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { tensor.FromRows(s, [][]int{{1, 2}, {3}, {4, 5, 6}}) })
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { tensor.ToRows[int](tensor.Scalar(s, 1)) })
	})
}
