package kernel_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// line returns how an error names the line that is so many below the caller's.
func line(below int) string {
	_, file, number, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file[strings.LastIndex(file, "/")+1:], number+below)
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// parts are what a definition starts with: x[rows, cols], and a grid over the rows.
type parts struct {
	k *kernel.Builder
	x kernel.Tensor
	r kernel.Range
	v kernel.Value
}

func begin(k *kernel.Builder) parts {
	return parts{k, k.Tensor("x", "rows", "cols"), k.Grid("rows"), k.Int(0)}
}

func (p parts) pass(body func(c kernel.Range)) { p.k.Tiles("cols", body) }

func (p parts) whole() kernel.Range { return p.k.Whole("cols") }

func (p parts) tile() kernel.Range { return p.k.GridTiles("cols") }

// escaped returns a load from a pass that has ended.
func (p parts) escaped() (v kernel.Value) {
	p.pass(func(c kernel.Range) { v = p.x.Load(p.r, c) })
	return v
}

func (p parts) escapedRange() (index kernel.Range) {
	p.pass(func(c kernel.Range) { index = c })
	return index
}

func repeat(n int, body func(name string)) {
	for i := range n {
		body(fmt.Sprint("n", i))
	}
}

func TestMistakesInADefinitionNameTheKernelAndTheLine(t *testing.T) {
	var other, none parts
	kernel.New("other", func(k *kernel.Builder) { other = begin(k) })
	const unset, foreign, ended = "before it is set", "another kernel", `of kernel "other"`
	mistakes := []struct {
		at, want string
		define   func(p parts)
	}{
		{line(0), "has 2 axes, but is given 1", func(p parts) { p.x.Load(p.r) }},
		{line(0), `is "cols", but its index runs over "rows"`, func(p parts) { p.x.Load(p.r, p.r) }},
		{line(0), `dimension "columns"`, func(p parts) { p.k.Size("columns") }},
		{line(0), "declared twice", func(p parts) { p.k.Tensor("x") }},
		{line(0), "declared twice", func(p parts) { p.k.Scalar("s").Add(p.k.Constant("s")) }},
		{line(0), "must be called once", func(p parts) { p.k.Grid("rows") }},
		{line(0), `outside its loop over "cols"`, func(p parts) { p.escaped().Exp() }},
		{line(0), `outside its loop over "cols"`, func(p parts) { p.x.Load(p.r, p.escapedRange()) }},
		{line(0), "known only after its loop", func(p parts) { p.pass(func(c kernel.Range) { c.Iota().Sum().Neg() }) }},
		{line(0), "directly inside Tiles", func(p parts) { p.v.Sum() }},
		{line(0), "every lane would store", func(p parts) { p.pass(func(c kernel.Range) { p.x.Store(c.Iota(), p.r, p.v) }) }},
		{line(0), "holds one number", func(p parts) { v := p.k.Var(p.v); p.pass(func(c kernel.Range) { v.Set(c.Iota()) }) }},
		{line(0), "not a dtype", func(p parts) { p.v.Cast(dtype.DType(99)) }},
		{line(0), "more than 32 tensors", func(p parts) { repeat(32, func(name string) { p.k.Tensor(name) }) }},
		{line(0), "more than 64 scalars", func(p parts) { repeat(65, func(name string) { p.k.Scalar(name) }) }},
		{line(0), "more than 16384 instructions", func(p parts) { repeat(1<<14, func(string) { p.v.Neg() }) }},
		{line(0), "more than 8 axes", func(p parts) { p.k.Tensor("y", make([]string, 9)...) }},

		{line(0), "must be called once", func(p parts) { p.k.GridTiles("rows") }},
		{line(0), "outside every loop", func(p parts) { p.pass(func(kernel.Range) { p.k.Whole("rows") }) }},
		{line(0), `the shape ["cols", "cols", "cols"]`, func(p parts) { p.v.Broadcast(p.whole(), p.whole(), p.whole()) }},
		{line(0), "no lanes", func(p parts) { p.v.SumAlong(p.r) }},
		{line(0), "no lanes", func(p parts) { p.v.Broadcast(p.r.Shift(p.v)) }},
		{line(0), `factor 2 has the shape []`, func(p parts) { c := p.whole(); p.k.Dot(c.Iota(), p.v, c) }},
		{line(0), "Broadcast the initial one", func(p parts) { p.k.Var(p.v).Set(p.whole().Iota()) }},
		{line(0), "every lane would store", func(p parts) { p.x.Store(p.whole().Iota(), p.r, p.v) }},
		{line(0), `every program along "cols"`, func(p parts) { c := p.tile(); p.x.Store(c.Iota().SumAlong(c), p.r, p.v) }},
		{line(0), `reduced along one tile of "cols"`, func(p parts) { c := p.tile(); p.x.Store(c.Iota().Sub(c.Iota().MaxAlong(c)), p.r, c) }},
		{line(0), "once for each lane", func(p parts) { p.k.Sum("cols", func(c kernel.Range) kernel.Value { return c.Iota().SumAlong(c) }) }},
		{line(0), "use SumAlong", func(p parts) { p.whole().Iota().Sum() }},
		{line(0), "by one range", func(p parts) { c := p.whole(); p.k.Dot(c.Iota(), p.whole().Iota(), c) }},
		{line(0), "shifted by one number", func(p parts) { p.r.Shift(p.whole().Iota()) }},
		{line(0), "one number each", func(p parts) { p.k.LoopBetween("cols", p.v, p.whole().Iota(), func(kernel.Range) {}) }},
		{line(0), "vary along one range", func(p parts) { p.k.TilesBetween("cols", p.whole().Iota(), p.whole().Iota(), func(kernel.Range) {}) }},
		{line(0), `outside its loop over "cols"`, func(p parts) { p.v.MaxAlong(p.escapedRange()) }},
		{line(0), "CumSum works only", func(p parts) { p.pass(func(c kernel.Range) { p.x.AtomicMax(c.Iota().CumSum(), p.r, c) }) }},

		{line(0), "is nil", func(p parts) { p.k.TilesBetween("cols", p.v, p.v, nil) }},
		{line(0), "is nil", func(p parts) { p.k.Tiles("cols", nil) }},
		{line(0), "is nil", func(p parts) { p.k.Loop("cols", nil) }},
		{line(0), "is nil", func(p parts) { p.k.Mean("cols", nil) }},
		{line(0), "must be a Range or a Value", func(p parts) { p.x.Load(p.r, nil) }},
		{line(0), "must be a Range or a Value", func(p parts) { p.x.Load(p.r, (*kernel.Value)(nil)) }},
		{line(0), unset, func(p parts) { none.x.Load(p.r) }},
		{line(0), unset, func(p parts) { none.x.Store(p.v) }},
		{line(0), unset, func(p parts) { none.x.AtomicAdd(p.v) }},
		{line(0), unset, func(p parts) { none.x.Masked(p.v) }},
		{line(0), unset, func(p parts) { p.x.Masked(none.v) }},
		{line(0), unset, func(p parts) { p.x.Load(none.r, p.v) }},
		{line(0), unset, func(p parts) { p.v.CastLike(none.x) }},
		{line(0), unset, func(p parts) { p.v.Gt(none.v) }},
		{line(0), unset, func(p parts) { p.k.Var(none.v) }},
		{line(0), unset, func(p parts) { p.k.Max("cols", func(kernel.Range) kernel.Value { return none.v }) }},
		{line(0), unset, func(p parts) { kernel.Var{}.Set(p.v) }},
		{line(0), unset, func(parts) { kernel.Var{}.Get() }},
		{line(0), unset, func(parts) { none.v.AddScalar(1) }},
		{line(0), unset, func(parts) { none.v.Float() }},
		{line(0), unset, func(parts) { none.r.Iota() }},
		{line(0), unset, func(p parts) { none.r.Shift(p.v) }},
		{line(0), unset, func(p parts) { p.v.SumAlong(none.r) }},
		{line(0), unset, func(parts) { none.v.Broadcast() }},
		{line(0), unset, func(parts) { none.k.Tensor("y") }},
		{line(0), unset, func(parts) { new(kernel.Builder).Number(1) }},

		{line(0), foreign, func(p parts) { p.v.Add(other.v) }},
		{line(0), foreign, func(p parts) { other.v.Add(p.v) }},
		{line(0), foreign, func(p parts) { other.x.Load(p.r, p.v) }},
		{line(0), foreign, func(p parts) { p.x.Load(other.r, p.v) }},
		{line(0), foreign, func(p parts) { p.v.CastLike(other.x) }},
		{line(0), foreign, func(p parts) { p.k.Dot(p.v, p.v, other.r) }},
		{line(0), foreign, func(p parts) { other.r.Shift(p.v) }},
		{line(0), ended, func(parts) { other.v.Exp() }},
		{line(0), ended, func(parts) { other.k.Whole("cols") }},
		{line(0), ended, func(parts) { other.x.Store(other.v, other.r, other.v) }},
		{line(0), ended, func(parts) { other.k.Tensor("y") }},
	}
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, m := range mistakes {
			k := kernel.New("faulty", func(k *kernel.Builder) { m.define(begin(k)) })
			want := []string{fmt.Sprintf(`kernel "faulty" (%s)`, m.at), m.want}
			mentions(t, k.Err(), want...)
			mentions(t, tensortest.Refused(t, s, tensor.ErrKernel, func() { tensor.Launch(k, tensor.Ones(s, dtype.Float32, 2, 2)) }), want...)
		}
	})
}

func TestAKernelThatIsNotOneIsAnErrorEverywhere(t *testing.T) {
	for want, k := range map[string]*kernel.Kernel{
		"it is nil":             nil,
		"not made by":           new(kernel.Kernel),
		"its definition is nil": kernel.New("empty", nil),
		"stores to no tensor":   kernel.New("idle", func(k *kernel.Builder) { begin(k) }),
		`no scalar "size"`:      scale.With("size", 1),
	} {
		k = k.With("factor", 1).WithInt("factor", 1)
		_, irErr := k.IR(dtype.Float32)
		_, cudaErr := k.CUDA(dtype.Float32)
		for _, err := range []error{k.Err(), irErr, cudaErr} {
			mentions(t, err, want)
		}
		if !strings.Contains(k.String(), want) || k.Writes() != nil {
			t.Errorf("it prints as %q and writes %q", k, k.Writes())
		}
		tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
			mentions(t, tensortest.Refused(t, s, tensor.ErrKernel, func() { tensor.Launch(k, tensor.Ones(s, dtype.Float32, 2)) }), want)
		})
	}
}
