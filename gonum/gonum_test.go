package gonum_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/gonum"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

var counting = []float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}

func TestMatrices(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		dense := mat.NewDense(3, 4, counting)
		for _, kind := range []mat.Matrix{
			dense, dense.Slice(1, 3, 1, 4), dense.ColView(1), dense.RowView(2), &mat.Dense{},
			mat.NewSymDense(3, counting[:9]), mat.NewTriDense(3, mat.Lower, counting[:9]),
			mat.NewBandDense(4, 4, 1, 1, counting), mat.NewDiagDense(3, counting[:3]),
		} {
			for _, m := range []mat.Matrix{kind, kind.T()} {
				rows, columns := m.Dims()
				var want []float64
				for i := range rows * columns {
					want = append(want, m.At(i/columns, i%columns))
				}
				x := gonum.FromMatrix(s, m)
				if tensortest.Values(t, fmt.Sprintf("%T", kind), x, want, 0); !slices.Equal(x.Shape(), []int{rows, columns}) {
					t.Errorf("a %d×%d %T gave shape %v", rows, columns, kind, x.Shape())
				}
				if back := gonum.ToDense(x.To(dtype.Int32).T()); !mat.Equal(back, m.T()) {
					t.Errorf("the transpose of a %T came back as %v", kind, back)
				}
			}
		}
		if !gonum.ToDense(tensor.Zeros(s, dtype.Float32, 0, 3)).IsEmpty() {
			t.Error("no rows must give the empty matrix")
		}
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { gonum.ToDense(tensor.FromSlice(s, counting)) })
		_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { gonum.FromMatrix(s, nil) })
	})
}

func TestVectors(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		column := mat.NewDense(3, 4, counting).ColView(1).(*mat.VecDense)
		for _, v := range []mat.Vector{column, column.TVec()} {
			x := gonum.FromVector(s, v)
			tensortest.Values(t, "a strided vector", x, []float64{2, 6, 10}, 0)
			back := gonum.ToVecDense(x)
			if x.ZeroInPlace(); !mat.Equal(back, column) || column.AtVec(0) != 2 {
				t.Errorf("after a write to the tensor, the vectors are %v and %v", back, column)
			}
		}
		if !gonum.ToVecDense(gonum.FromVector(s, &mat.VecDense{})).IsEmpty() {
			t.Error("the empty vector must come back")
		}
		_ = tensortest.Refused(t, s, tensor.ErrShape, func() { gonum.ToVecDense(tensor.Scalar(s, 1)) })
	})
}

func TestOtherPackagesDoWithoutGonum(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../tensor", "../nn", "../optim", "../npy", "../safetensors").Output()
	if tensortest.Must(t, err); strings.Contains(string(out), "gonum") {
		t.Errorf("the dependencies are:\n%s", out)
	}
}
