package exec_test

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
)

// prepare returns a launch of k on packed tensors, whose dimensions have the given sizes. A tensor
// called ids holds int64 indices below 7, and the others hold float32 values between 0.5 and 1.5.
func prepare(t testing.TB, k *kernel.Kernel, sizes ...int) *device.Launch {
	t.Helper()
	generic, err := (*ir.Handle)(k).Program()
	if err != nil {
		t.Fatal(err)
	}
	d, l := host(t), &device.Launch{Sizes: sizes}
	var types []dtype.DType
	for n, tensor := range generic.Tensors {
		var shape []int
		for _, dim := range tensor.Dims {
			shape = append(shape, sizes[dim])
		}
		view := device.View{DType: dtype.Float32, Layout: layout.RowMajor(shape...)}
		switch tensor.Name {
		case "ids":
			view.DType = dtype.Int64
		case "halves":
			view.DType = dtype.BFloat16
		}
		bytes := view.Len() * view.DType.Size()
		if view.Base, err = d.Alloc(bytes); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { d.Free(view.Base, bytes) })
		for i := range view.Len() {
			u := ir.Uniform(int64(n), int64(i))
			interp.Encode(view.Base+device.Ptr(i*view.DType.Size()), view.DType, ir.Number{Float: 0.5 + u, Int: int64(7 * u)})
		}
		l.Args, types = append(l.Args, view), append(types, view.DType)
	}
	if l.Program, err = generic.Specialize(types, nil); err != nil {
		t.Fatal(err)
	}
	return l
}

// The kernels of a language model, with its sizes and with small ones.
var modelKernels = []struct {
	define       func(k *kernel.Builder)
	name         string
	large, small []int
}{
	{add, "add", []int{1 << 22}, []int{16}},
	{softmax, "softmax", []int{2048, 2048}, []int{3, 4500}},
	{softmax, "short softmax", []int{8192, 128}, []int{40, 9}},
	{onlineSoftmax, "online softmax", []int{2048, 2048}, []int{3, 4500}},
	{rmsNorm, "rmsnorm", []int{4096, 576}, []int{9, 576}},
	{rmsNorm, "short rmsnorm", []int{2048, 128}, []int{50, 128}},
	{rmsNormBackward, "rmsnorm backward", []int{4096, 576}, []int{9, 576}},
	{rmsNormBackward, "short rmsnorm backward", []int{2048, 128}, []int{50, 128}},
	{crossEntropy, "cross-entropy", []int{256, 49152}, []int{3, 4500}},
	{swiGLU, "swiglu", []int{1 << 22}, []int{5000}},
	{adamW, "adamw", []int{1 << 22}, []int{5000}},
	{rope, "rope", []int{16, 128, 4, 32, 16}, []int{2, 30, 3, 32, 16}},
	{embeddingBackward, "embedding backward", []int{4096, 576, 49152}, []int{20, 576, 900}},
	{columnSums, "column sums", []int{576, 4096}, []int{2100, 9}},
	{transpose, "transpose", []int{2048, 2048}, []int{70, 130}},
}

func add(k *kernel.Builder) {
	x, y, z := k.Tensor("x", "n"), k.Tensor("y", "n"), k.Tensor("z", "n")
	k.Tiles("n", func(i kernel.Range) { z.Store(x.Load(i).Add(y.Load(i)), i) })
}

func softmax(k *kernel.Builder) {
	x, y := k.Tensor("x", "rows", "cols"), k.Tensor("y", "rows", "cols")
	r := k.Grid("rows")
	top := k.Max("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c) })
	sum := k.Sum("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c).Sub(top).Exp() })
	k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Sub(top).Exp().Div(sum), r, c) })
}

func logSumExp(k *kernel.Builder, x kernel.Tensor, r kernel.Range) kernel.Value {
	top, sum := k.Var(k.Number(-1e30)), k.Var(k.Number(0))
	k.Tiles("cols", func(c kernel.Range) {
		v := x.Load(r, c)
		next := top.Get().Maximum(v.TileMax())
		sum.Set(sum.Get().Mul(top.Get().Sub(next).Exp()).Add(v.Sub(next).Exp().TileSum()))
		top.Set(next)
	})
	return top.Get().Add(sum.Get().Log())
}

func onlineSoftmax(k *kernel.Builder) {
	x, y := k.Tensor("x", "rows", "cols"), k.Tensor("y", "rows", "cols")
	r := k.Grid("rows")
	shift := logSumExp(k, x, r)
	k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Sub(shift).Exp(), r, c) })
}

func crossEntropy(k *kernel.Builder) {
	x, ids, loss := k.Tensor("x", "rows", "cols"), k.Tensor("ids", "rows"), k.Tensor("loss", "rows")
	r := k.Grid("rows")
	shift, target := logSumExp(k, x, r), ids.Load(r)
	loss.Store(shift.Sub(x.Load(r, target)), r)
	k.Tiles("cols", func(c kernel.Range) {
		p := x.Load(r, c).Sub(shift).Exp()
		x.Store(k.Where(c.Iota().Eq(target), p.SubScalar(1), p).MulScalar(0.5), r, c)
	})
}

func inverseRMS(k *kernel.Builder, x kernel.Tensor, r kernel.Range) kernel.Value {
	squares := k.Sum("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c).PowScalar(2) })
	return squares.Div(k.Size("cols").Float()).AddScalar(1e-5).Rsqrt()
}

func rmsNorm(k *kernel.Builder) {
	x, w, y := k.Tensor("x", "rows", "cols"), k.Tensor("w", "cols"), k.Tensor("y", "rows", "cols")
	r := k.Grid("rows")
	scale := inverseRMS(k, x, r)
	k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Mul(scale).Mul(w.Load(c)), r, c) })
}

func rmsNormBackward(k *kernel.Builder) {
	x, w, g := k.Tensor("x", "rows", "cols"), k.Tensor("w", "cols"), k.Tensor("g", "rows", "cols")
	dx, dw := k.Tensor("dx", "rows", "cols"), k.Tensor("dw", "cols")
	r := k.Grid("rows")
	scale := inverseRMS(k, x, r)
	dot := k.Sum("cols", func(c kernel.Range) kernel.Value { return g.Load(r, c).Mul(w.Load(c)).Mul(x.Load(r, c)) })
	k.Tiles("cols", func(c kernel.Range) {
		normal, grad := x.Load(r, c).Mul(scale), g.Load(r, c)
		dw.AtomicAdd(grad.Mul(normal), c)
		dx.Store(grad.Mul(w.Load(c)).Sub(normal.Mul(dot.Mul(scale).Div(k.Size("cols").Float()))).Mul(scale), r, c)
	})
}

func swiGLU(k *kernel.Builder) {
	gate, up, y := k.Tensor("gate", "n"), k.Tensor("up", "n"), k.Tensor("y", "n")
	k.Tiles("n", func(i kernel.Range) {
		g := gate.Load(i)
		y.Store(g.Mul(g.Sigmoid()).Mul(up.Load(i)), i)
	})
}

func adamW(k *kernel.Builder) {
	w, grad, mean, square := k.Tensor("w", "n"), k.Tensor("g", "n"), k.Tensor("m", "n"), k.Tensor("v", "n")
	k.Tiles("n", func(i kernel.Range) {
		g := grad.Load(i)
		m := mean.Load(i).MulScalar(0.9).Add(g.MulScalar(0.1))
		v := square.Load(i).MulScalar(0.99).Add(g.Mul(g).MulScalar(0.01))
		mean.Store(m, i)
		square.Store(v, i)
		w.Store(w.Load(i).MulScalar(0.999).Sub(m.Div(v.Sqrt().AddScalar(1e-8)).MulScalar(1e-3)), i)
	})
}

func rope(k *kernel.Builder) {
	x, y := k.Tensor("x", "b", "t", "h", "d"), k.Tensor("y", "b", "t", "h", "d")
	cos, sin := k.Tensor("cos", "t", "half"), k.Tensor("sin", "t", "half")
	b, t, h := k.Grid("b"), k.Grid("t"), k.Grid("h")
	k.Tiles("half", func(i kernel.Range) {
		low, high := i.Iota(), i.Iota().Add(k.Size("half"))
		u, v, c, s := x.Load(b, t, h, low), x.Load(b, t, h, high), cos.Load(t, i), sin.Load(t, i)
		y.Store(u.Mul(c).Sub(v.Mul(s)), b, t, h, low)
		y.Store(v.Mul(c).Add(u.Mul(s)), b, t, h, high)
	})
}

func embeddingBackward(k *kernel.Builder) {
	g, ids, dw := k.Tensor("g", "rows", "cols"), k.Tensor("ids", "rows"), k.Tensor("dw", "vocab", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { dw.AtomicAdd(g.Load(r, c), ids.Load(r), c) })
}

func columnSums(k *kernel.Builder) {
	sum, x := k.Tensor("sum", "cols"), k.Tensor("x", "rows", "cols")
	k.Tiles("cols", func(c kernel.Range) {
		total := k.Var(k.Number(0))
		k.Loop("rows", func(r kernel.Range) { total.Set(total.Get().Add(x.Load(r, c))) })
		sum.Store(total.Get(), c)
	})
}

func transpose(k *kernel.Builder) {
	x, y := k.Tensor("x", "rows", "cols"), k.Tensor("y", "cols", "rows")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c), c, r) })
}
