package interp_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
)

type definition func(k *kernel.Builder, x kernel.Tensor, r kernel.Range)

// run runs a kernel with a grid over the rows of x, which holds the numbers from 0 in 2 rows of 7.
func run(t *testing.T, define definition) ([]int64, error) {
	t.Helper()
	generic, err := (*ir.Handle)(kernel.New("test", func(k *kernel.Builder) {
		define(k, k.Tensor("x", "rows", "cols"), k.Grid("rows"))
	})).Program()
	if err != nil {
		t.Fatal(err)
	}
	p, err := generic.Specialize([]dtype.DType{dtype.Int64}, nil)
	if err != nil {
		t.Fatal(err)
	}
	x := []int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13}
	view := device.View{Base: device.Ptr(reflect.ValueOf(x).Pointer()), DType: dtype.Int64, Layout: layout.RowMajor(2, 7)}
	return x, interp.Run(&device.Launch{Program: p, Args: []device.View{view}, Sizes: []int{2, 7}, ID: 9})
}

func TestPassesSeeEarlierStores(t *testing.T) {
	x, err := run(t, func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
		k.Tiles("cols", func(c kernel.Range) { x.Store(x.Load(r, c).CumSum(), r, c) })
		total := x.Load(r, k.Int(6))
		k.Tiles("cols", func(c kernel.Range) { x.AtomicAdd(total, r, c.Iota().Div(k.Int(4))) })
	})
	if want := []int64{84, 64, 3, 6, 10, 15, 21, 287, 225, 24, 34, 45, 57, 70}; err != nil || !slices.Equal(x, want) {
		t.Errorf("got %v, %v; want %v", x, err, want)
	}
}

func TestCastOfNumberIsExact(t *testing.T) {
	x, err := run(t, func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
		x.Store(k.Number(1<<24+1).CastLike(x), r, k.Int(0))
	})
	if err != nil || x[0] != 1<<24+1 {
		t.Errorf("got %d, %v", x[0], err)
	}
}

func TestRaces(t *testing.T) {
	for want, define := range map[string]definition{
		`program 1 stores to element [0 0] of "x", which program 0 stores to`: func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
			x.Store(r.Iota(), k.Int(0), k.Int(0))
		},
		`program 1 loads element [0 3] of "x", which program 0 adds to`: func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
			x.AtomicAdd(x.Load(k.Int(0), k.Int(3)), r, k.Int(3))
		},
		`lane 6 of program 0 stores to element [0 0] of "x", which lane 0 stores to`: func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
			k.Tiles("cols", func(c kernel.Range) { x.Store(c.Iota(), r, c.Iota().Mod(k.Int(6))) })
		},
		`lane 0 of program 0 stores to element [0 0] of "x", which lane 4 loads`: func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
			k.Tiles("cols", func(c kernel.Range) { x.Store(x.Load(r, k.Int(0)), r, c) })
		},
	} {
		_, err := run(t, define)
		if _, ok := errors.AsType[*ir.Error](err); !ok || !strings.Contains(err.Error(), want+" at interp_test.go:") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFaultSkipsTheAccess(t *testing.T) {
	x, err := run(t, func(k *kernel.Builder, x kernel.Tensor, r kernel.Range) {
		k.Tiles("cols", func(c kernel.Range) { x.Store(c.Iota().Neg(), r, c.Iota().Add(r.Iota())) })
	})
	fault, ok := errors.AsType[*device.Fault](err)
	if !ok || *fault != (device.Fault{Launch: 9, Access: fault.Access, Axis: 1, Program: 1, Lane: 6, Index: 7}) {
		t.Errorf("got %+v", err)
	}
	if want := []int64{0, -1, -2, -3, -4, -5, -6, 7, 0, -1, -2, -3, -4, -5}; !slices.Equal(x, want) {
		t.Errorf("got %v, want %v", x, want)
	}
}
