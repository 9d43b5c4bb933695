package cuda

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/pointwise"
	lang "github.com/slate/slate/kernel"
)

// pair is a product and the launch after it, with the memory that they use.
type pair struct {
	device.MatMul
	launch  *device.Launch
	buffers []device.View
	alloc   func(bytes int) device.Ptr
}

type productShape struct {
	rows, columns, depth int
	element              dtype.DType
	rightDown, biased    bool
	padding              int // of each line of each matrix
}

func (p *pair) buffer(d dtype.DType, shape ...int) device.View {
	v := device.View{DType: d, Layout: layout.RowMajor(shape...)}
	v.Base = p.alloc(v.SpanBytes())
	p.buffers = append(p.buffers, v)
	return v
}

// result returns C as a matrix.
func (p *pair) result() device.View { return withLayout(p.C, p.C.Select(0, 0)) }

func withLayout(v device.View, l layout.Layout) device.View { v.Layout = l; return v }

func halvesOf(v device.View) (lo, hi device.View) {
	last, size := v.Rank-1, v.Sizes[v.Rank-1]
	return withLayout(v, v.Slice(last, 0, size/2, 1)), withLayout(v, v.Slice(last, size/2, size, 1))
}

// apply returns the launch of a pointwise function on its outputs and inputs.
func apply(f *pointwise.Function, args ...device.View) *device.Launch {
	layouts, types := make([]*layout.Layout, len(args)), make([]dtype.DType, len(args))
	for i := range args {
		layouts[i], types[i] = &args[i].Layout, args[i].DType
	}
	program, err := f.Fit(layouts, types, nil)
	if err != nil {
		panic(err)
	}
	return &device.Launch{Program: program, Args: args, Sizes: args[0].Shape()}
}

var (
	oneOperand, twoOperands = [3]pointwise.Operand{pointwise.TensorOperand}, [3]pointwise.Operand{pointwise.TensorOperand, pointwise.TensorOperand}
	gating, adding          = pointwise.Single(pointwise.SwiGLU, twoOperands), pointwise.Single(pointwise.Add, twoOperands)
	activating              = pointwise.Single(pointwise.GELU, oneOperand)
)

func turnHeads(size, left int) func(*pair) *device.Launch {
	return func(p *pair) *device.Launch {
		const positions = 2
		c := p.result()
		heads, _ := c.Reshape([]int{c.Sizes[0] / positions, positions, c.Sizes[1] / size, size})
		lo, hi := halvesOf(withLayout(c, heads.Slice(2, 0, heads.Sizes[2]-left, 1)))
		return apply(pointwise.Rotate, lo, hi, lo, hi, p.buffer(dtype.Float32, positions, 1, size/2), p.buffer(dtype.Float32, positions, 1, size/2))
	}
}

var epilogues = map[string]func(*pair) *device.Launch{
	"gate": func(p *pair) *device.Launch {
		gate, up := halvesOf(p.result())
		return apply(gating, p.buffer(p.C.DType, gate.Shape()...), gate, up)
	},
	"gate's gradient": func(p *pair) *device.Launch {
		gate, up := halvesOf(p.buffer(p.C.DType, p.C.Sizes[1], 2*p.C.Sizes[2]))
		return apply(gating.Derivative(0b11).Function, gate, up, p.result(), gate, up)
	},
	"activation": func(p *pair) *device.Launch {
		return apply(activating, p.buffer(p.C.DType, p.C.Shape()[1:]...), p.result())
	},
	"row added in place": func(p *pair) *device.Launch {
		return apply(adding, p.result(), p.result(), p.buffer(dtype.Float32, p.C.Sizes[2]))
	},
	"second half in place": func(p *pair) *device.Launch {
		_, hi := halvesOf(p.result())
		return apply(activating, hi, hi)
	},
	"first half": func(p *pair) *device.Launch {
		lo, _ := halvesOf(p.result())
		return apply(activating, p.buffer(p.C.DType, lo.Shape()...), lo)
	},
	"most heads turned": turnHeads(64, 3),
	"all heads turned":  turnHeads(16, 0),
	"wide groups":       foldGroups(256),
	"narrow groups":     foldGroups(128),
}

// centring has folds whose results do not depend on their order.
var centring = lang.New("centre", func(k *lang.Builder) {
	counts, x, bounds := k.Tensor("counts", "rows", "groups"), k.Tensor("x", "rows", "groups", "members"), k.Tensor("bounds", "rows")
	r, g := k.Grid("rows"), k.Grid("groups")
	peak := k.Max("members", func(c lang.Range) lang.Value { return x.Load(r, g, c) })
	counts.Store(k.Sum("members", func(c lang.Range) lang.Value {
		element := x.Load(r, g, c)
		x.Store(element.Sub(peak), r, g, c)
		return element.Gt(bounds.Load(r)).Float()
	}), r, g)
})

// foldGroups returns the launch of centring on as many whole groups as each row has.
func foldGroups(members int) func(*pair) *device.Launch {
	return func(p *pair) *device.Launch {
		c := p.result()
		sizes := []int{c.Sizes[0], c.Sizes[1] / members, members}
		whole := c.Slice(1, 0, sizes[1]*members, 1)
		grouped, _ := whole.Reshape(sizes)
		program, err := (*ir.Handle)(centring).Specialize([]dtype.DType{dtype.Float32, c.DType, dtype.Float32})
		if err != nil {
			panic(err)
		}
		args := []device.View{p.buffer(dtype.Float32, sizes[:2]...), withLayout(c, grouped), p.buffer(dtype.Float32, sizes[0])}
		return &device.Launch{Program: program, Args: args, Sizes: sizes}
	}
}

func newPair(s productShape, epilogue func(*pair) *device.Launch, alloc func(int) device.Ptr) *pair {
	p := &pair{alloc: alloc}
	matrix := func(lines, length int) device.View {
		v := p.buffer(s.element, 1, lines, length+s.padding)
		return withLayout(v, v.Slice(2, 0, length, 1))
	}
	p.A, p.C, p.Alpha = matrix(s.rows, s.depth), matrix(s.rows, s.columns), 1
	if s.rightDown {
		p.B = matrix(s.depth, s.columns)
	} else {
		p.B = matrix(s.columns, s.depth)
		p.B.Layout = p.B.Transpose(1, 2)
	}
	if s.biased {
		p.Bias = p.buffer(s.element, s.columns)
	}
	p.launch = epilogue(p)
	return p
}

func (p *pair) match() (codegen.Epilogue, bool) {
	if !codegen.TakesEpilogue(&p.MatMul) {
		return codegen.Epilogue{}, false
	}
	return codegen.MatchEpilogue(&p.MatMul, p.launch)
}

// nowhere returns an allocator of addresses with no memory.
func nowhere() func(int) device.Ptr {
	var next device.Ptr
	return func(int) device.Ptr { next += 1 << 32; return next }
}

// The first has a block do many tiles, in bands. The rest end within a tile, a pair of tiles or a step.
var productShapes = []productShape{
	{4352, 4608, 2048, dtype.BFloat16, false, false, 0},
	{330, 704, 200, dtype.Float16, true, true, 8},
	{1158, 320, 72, dtype.BFloat16, false, true, 24},
	{4354, 2112, 64, dtype.BFloat16, true, false, 0},
	{642, 576, 2056, dtype.Float16, true, true, 0},
}

func TestAProductWithAnEpilogueGivesWhatTheTwoWouldApart(t *testing.T) {
	if newRig(t).dev.ctx.Capability() != 90 {
		t.Skip("needs a card of compute capability 9.0")
	}
	for name, epilogue := range epilogues {
		for _, shape := range productShapes {
			t.Run(fmt.Sprint(name, shape), func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				r.compareEpilogue(r.filledPair(shape, epilogue, exact), r.filledPair(shape, epilogue, exact))
			})
		}
	}
}

// A run switches to an epilogue whenever that has been compiled, so the order of its sums must be cuBLASLt's.
func TestAnEpilogueRoundsAsCuBLASLtDoes(t *testing.T) {
	if newRig(t).dev.ctx.Capability() != 90 {
		t.Skip("needs a card of compute capability 9.0")
	}
	for name, epilogue := range epilogues {
		for _, shape := range []productShape{productShapes[0], {8192, 3072, 576, dtype.Float16, true, true, 0}} {
			t.Run(fmt.Sprint(name, shape), func(t *testing.T) {
				t.Parallel()
				r := newRig(t)
				apart := r.filledPair(shape, epilogue, inexact)
				if r.compareEpilogue(apart, r.filledPair(shape, epilogue, inexact)); !r.dev.mayFuse(&apart.MatMul) {
					t.Error("a product of this size should be held for an epilogue")
				}
			})
		}
	}
}

func (r rig) compareEpilogue(apart, fused *pair) {
	r.must(r.MatMul(&apart.MatMul))
	r.must(r.Launch(apart.launch))
	e, ok := fused.match()
	if !ok {
		r.Fatal("the launch is not taken as an epilogue")
	}
	r.must(r.dev.runFused(r.dev.fusedKernelOf(fused.launch.Program, &e), &e, &fused.MatMul, fused.launch))
	for i := range apart.buffers {
		want, got := r.bytesOf(&apart.buffers[i]), r.bytesOf(&fused.buffers[i])
		if !bytes.Equal(got, want) {
			r.Errorf("buffer %d, %v, differs from byte %d on", i, apart.buffers[i].Shape(), firstDifference(got, want))
		}
	}
}

func firstDifference(a, b []byte) (i int) {
	for a[i] == b[i] {
		i++
	}
	return i
}

func (r rig) bytesOf(v *device.View) []byte {
	data := make([]byte, v.SpanBytes())
	r.must(r.Download(data, v.Base))
	return data
}

// exact draws small multiples of 1/16, whose sums are the same in any order.
func exact(random *rand.Rand) float64 { return float64(random.IntN(17)-8) / 16 }

func inexact(random *rand.Rand) float64 { return random.NormFloat64() / 4 }

func (r rig) filledPair(s productShape, epilogue func(*pair) *device.Launch, draw func(*rand.Rand) float64) *pair {
	p := newPair(s, epilogue, func(bytes int) device.Ptr {
		base, err := r.dev.Alloc(bytes)
		r.must(err)
		r.Cleanup(func() { r.dev.Free(base, bytes) })
		return base
	})
	random := rand.New(rand.NewPCG(1, 2))
	for _, v := range p.buffers {
		const period = 10007
		data := make([]byte, period*v.DType.Size())
		for i := range period {
			interp.Encode(hostAddress(data[i*v.DType.Size():]), v.DType, ir.Number{Float: draw(random)})
		}
		r.must(r.Upload(v.Base, bytes.Repeat(data, layout.CeilDiv(v.Len(), period))[:v.SpanBytes()]))
	}
	return p
}

func TestALaunchIsAnEpilogueOnlyIfATileHasAllThatItReads(t *testing.T) {
	shape := productShape{512, 512, 512, dtype.BFloat16, false, false, 0}
	for name, epilogue := range epilogues {
		if _, ok := newPair(shape, epilogue, nowhere()).match(); !ok {
			t.Errorf("%s is refused", name)
		}
	}
	from := func(view func(c layout.Layout) layout.Layout) func(*pair) *device.Launch {
		return func(p *pair) *device.Launch {
			source := withLayout(p.C, view(p.result().Layout))
			return apply(activating, p.buffer(p.C.DType, source.Shape()...), source)
		}
	}
	for name, epilogue := range map[string]func(*pair) *device.Launch{
		"the transpose":   from(func(c layout.Layout) layout.Layout { return c.Transpose(0, 1) }),
		"half the rows":   from(func(c layout.Layout) layout.Layout { return c.Slice(0, 0, 256, 1) }),
		"every other row": from(func(c layout.Layout) layout.Layout { return c.Slice(0, 0, 512, 2) }),
		"middle columns":  from(func(c layout.Layout) layout.Layout { return c.Slice(1, 128, 256, 1) }),
		"no rows":         from(func(c layout.Layout) layout.Layout { return c.Slice(0, 8, 8, 1).Slice(1, 0, 256, 1) }),
		"a row, repeated": from(func(c layout.Layout) layout.Layout { c.Strides[0] = 0; return c }),
		"heads that straddle tiles": func(p *pair) *device.Launch {
			p.C.Layout, p.B.Layout = p.C.Slice(2, 0, 480, 1), p.B.Slice(2, 0, 480, 1)
			return turnHeads(96, 0)(p)
		},
		"groups that share a thread's vectors": foldGroups(64),
		"groups that straddle tiles":           foldGroups(512),
		"a store over a factor":                func(p *pair) *device.Launch { return apply(activating, withLayout(p.A, p.A.Select(0, 0)), p.result()) },
		"another tensor": func(p *pair) *device.Launch {
			return apply(activating, p.buffer(p.C.DType, 512, 512), p.buffer(p.C.DType, 512, 512))
		},
		"a function that is called": func(p *pair) *device.Launch {
			return apply(pointwise.Single(pointwise.Sin, oneOperand), p.result(), p.result())
		},
		"a guarded launch": func(p *pair) *device.Launch {
			l := epilogues["activation"](p)
			l.Guarded = true
			return l
		},
		"a sum that is added to": func(p *pair) *device.Launch { p.Beta = 1; return epilogues["activation"](p) },
	} {
		if _, ok := newPair(shape, epilogue, nowhere()).match(); ok {
			t.Errorf("%s is taken as an epilogue", name)
		}
	}
}

func TestAnEpilogueIsTakenOnlyWhereItsProductCanHideIt(t *testing.T) {
	for _, c := range []struct {
		epilogue             string
		rows, columns, depth int
		gains                bool
	}{
		{"gate", 16384, 3072, 576, true},
		{"gate", 8192, 16384, 2048, true},
		{"gate", 8192, 1280, 8192, false}, // whose third turn is half empty
		{"most heads turned", 8192, 3072, 2048, true},
		{"most heads turned", 16384, 960, 576, false},
		{"gate's gradient", 8192, 8192, 2048, true},
		{"gate's gradient", 16384, 1536, 576, false},
		{"activation", 16384, 3072, 768, false},
	} {
		p := newPair(productShape{rows: c.rows, columns: c.columns, depth: c.depth, element: dtype.BFloat16}, epilogues[c.epilogue], nowhere())
		if e, _ := p.match(); e.Gains(&p.MatMul, p.launch, 132) != c.gains {
			t.Errorf("%+v is judged wrongly", c)
		}
	}
}

func TestProductsWithEpiloguesCompile(t *testing.T) {
	cudatest.RequireNVRTC(t)
	for i, name := range []string{"gate", "gate's gradient", "narrow groups"} {
		p := newPair(productShapes[i], epilogues[name], nowhere())
		e, _ := p.match()
		code := codegen.GenerateProduct(p.launch.Program, e)
		if _, err := nvrtc.Compile(nvrtc.Program{Name: "kernel.cu", Source: code.Source, Arch: "sm_90" + code.ArchSuffix}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
