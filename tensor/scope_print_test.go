package tensor_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestPrinting(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		count := func(n float64) ten { return tensor.Arange(s, dtype.Int64, 0, n, 1) }
		x := tensor.FromSlice(s, []float64{math.Pi, -2, 1e-9, math.NaN()})
		for _, c := range []struct {
			format string
			x      ten
			want   string
		}{
			{"%v", x, "float64[4] on *: [3.1416 -2 1e-09 NaN]"},
			{"%5.1f", x, "float64[4] on *: [  3.1  -2.0   0.0   NaN]"},
			{"%.2v", x.View(2, 2).T(), "float64[2 2] on *:\n[[  3.1 1e-09]\n [   -2   NaN]]"},
			{"%s", tensor.Ones(s, dtype.BFloat16).RequireGrad(), "bfloat16[] on *, tracking a gradient: 1"},
			{"%v", x.GtScalar(0), "bool[4] on *: [true false true false]"},
			{"%d", tensor.Scalar(s, math.MaxInt64), "int64[] on *: 9223372036854775807"},
			{"%v", count(0).View(2, 0), "int64[2 0] on *: []"},
			{"%v", count(4).View(2, 1, 2), "int64[2 1 2] on *:\n[[[0 1]]\n\n [[2 3]]]"},
			{"%v", count(1002).View(2, -1), "int64[2 501] on *:\n[[   0    1    2 ...  498  499  500]\n [ 501  502  503 ...  999 1000 1001]]"},
			{"%v", count(1).Expand(1<<40, 1), "int64[1099511627776 1] on *:\n[[0]\n [0]\n [0]\n ...\n [0]\n [0]\n [0]]"},
			{"%+v", count(1).Expand(1001), "int64[1001] on *: [0" + strings.Repeat(" 0", 1000) + "]"},
			{"%v", nil, "<nil>"},
			{"%v", new(tensor.Tensor), "<nil>"},
		} {
			if got, want := fmt.Sprintf(c.format, c.x), strings.Replace(c.want, "*", s.Device().String(), 1); got != want {
				t.Errorf("%s printed\n%s\nwant\n%s", c.format, got, want)
			}
		}
	})
}

func TestPrintingSaysWhyThereAreNoValues(t *testing.T) {
	contains := func(x ten, want string) {
		t.Helper()
		if got := x.String(); !strings.Contains(got, want) {
			t.Errorf("it printed %q, want %q in that", got, want)
		}
	}
	var outlived ten
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float32, 2)
		outlived = x.Clone()
		tensor.Fuse(func(x ...ten) ten {
			contains(x[0], "float32[2] on cpu (inside Fuse")
			return x[0]
		})(x)
		gift := x.Donate()
		contains(x, "given away by Donate")
		contains(gift, "[1 1]")
		contains(gift.Neg(), "[-1 -1]")
	})
	contains(outlived, "was released")
}
