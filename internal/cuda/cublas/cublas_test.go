package cublas

import (
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

func byRows(base device.Ptr, rows, columns int) device.View {
	return device.View{Base: base, DType: dtype.BFloat16, Layout: layout.RowMajor(1, rows, columns)}
}

func byColumns(base device.Ptr, rows, columns int) device.View {
	v := byRows(base, columns, rows)
	v.Layout = v.Transpose(1, 2)
	return v
}

// linear is a layer's x·Wᵀ + bias, for 5 tokens, 7 inputs and 3 outputs.
func linear() *device.MatMul {
	return &device.MatMul{A: byRows(0x1000, 5, 7), B: byColumns(0x2002, 7, 3), C: byRows(0x3040, 5, 3), Bias: byRows(0x4008, 1, 3), Alpha: 1}
}

func TestAProductByRowsBecomesItsTransposeByColumns(t *testing.T) {
	got, args, err := translate(linear())
	want := problem{
		a:     matrix{dtype: dtype.BFloat16, transposed: true, rows: 7, columns: 3, leading: 7, alignment: 2},
		b:     matrix{dtype: dtype.BFloat16, rows: 7, columns: 5, leading: 7, alignment: 256},
		c:     matrix{dtype: dtype.BFloat16, rows: 3, columns: 5, leading: 3, alignment: 16},
		batch: 1, biasAlignment: 8,
	}
	if err != nil || got != want || args != (arguments{a: 0x2002, b: 0x1000, c: 0x3040, bias: 0x4008, alpha: 1}) {
		t.Errorf("got %+v, %+v and %v\nwant %+v", got, args, err, want)
	}
	if got.operations() != 2*5*7*3 {
		t.Errorf("got %v operations", got.operations())
	}
}

func TestABiasAcrossColumnsIsRefused(t *testing.T) {
	m := linear()
	m.C = byColumns(0x3000, 5, 3)
	if _, _, err := translate(m); !errors.Is(err, ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

func TestTheLibraryAcceptsTheDescriptors(t *testing.T) {
	if _, err := Load(); err != nil {
		testenv.Missing(t, err.Error())
	}
	problem, args, _ := translate(linear())
	problem.batch = 2
	p := &plan{problem: problem}
	defer p.free()
	if err := p.describe(args.bias); err != nil {
		t.Error(err)
	}
	if size := unsafe.Sizeof(candidate{}); size != 96 {
		t.Errorf("a candidate has %d bytes, and the library's has 96", size)
	}
}

func TestRankBreaksNearTies(t *testing.T) {
	for _, c := range []struct {
		times []time.Duration
		best  int
		ok    bool
	}{
		{[]time.Duration{1000, 990, 1200}, 0, true},
		{[]time.Duration{1000, 900, 895}, 1, true},
		{[]time.Duration{untimed, 5000}, 1, true},
		{[]time.Duration{untimed, untimed}, 0, false},
	} {
		if best, ok := fastest(c.times); best != c.best || ok != c.ok {
			t.Errorf("%v: got %d, %v", c.times, best, ok)
		}
	}
}
