package proof

import (
	"slices"

	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

type (
	T       = tensor.Tensor
	tensors = []*tensor.Tensor
)

// op is an op that keeps the shape, on tensors and on numbers. The second operand broadcasts to the first.
type op struct {
	name  string
	run   func(a, b *T) *T
	model func(a, b *number) *number
	row   func([]*number) []*number // in place of model, for an op along the last dimension
	// element is in place of model for an op on matrices.
	element func(a, b matrix, i, j int) *number
	unary   bool
	once    bool // it is differentiable only once
}

func (o op) on(a, b *variable) (numbers []*number) {
	if o.row == nil && o.element == nil {
		return zip(a.operand(a.shape), b.operand(a.shape), o.model)
	}
	width := 1
	if len(a.shape) > 0 {
		width = a.shape[len(a.shape)-1]
	}
	left, right := slices.Collect(slices.Chunk(a.operand(a.shape), width)), slices.Collect(slices.Chunk(b.operand(a.shape), width))
	for i, row := range left {
		if o.row != nil {
			numbers = append(numbers, o.row(row)...)
			continue
		}
		for j := range row {
			numbers = append(numbers, o.element(left, right, i, j))
		}
	}
	return numbers
}

func alongRows(name string, run func(t *T, dim int) *T, row func([]*number) []*number) op {
	return op{name: name, run: func(a, _ *T) *T { return run(a.Unsqueeze(0), -1).Squeeze(0) }, row: row, unary: true}
}

func first(f func(*number) *number) func(a, _ *number) *number {
	return func(a, _ *number) *number { return f(a) }
}

func unary(name string, run func(*T) *T, model func(*number) *number) op {
	return op{name: name, run: func(a, _ *T) *T { return run(a) }, model: first(model), unary: true}
}

func alone(f tensor.Function) func(*T) *T { return func(a *T) *T { return f.Apply(a) } }

func expanded(f tensor.Function) func(a, b *T) *T {
	return func(a, b *T) *T { return f.Apply(a, b.Expand(a.Shape()...)) }
}

func triple(a *number) *number { return scale(a, 3) }

var fused = tensor.Fuse(func(x ...*T) *T { return x[0].Mul(x[1]).Tanh().Add(x[0]) })

var fusedWithConstants = tensor.Fuse(func(x ...*T) *T {
	var sine *T
	x[0].Scope().NoGrad(func() { sine = x[0].Sin() })
	return x[0].Mul(x[1].Detach()).Mul(x[0]).Add(sine.Mul(x[1]))
})

var swiGLUOp = op{name: "SwiGLU", run: func(a, b *T) *T { return tensor.SwiGLU(a, b.Expand(a.Shape()...)) }, model: swiGLU}

// makers return a new tensor.
var makers = []op{
	{name: "Mul", run: (*T).Mul, model: mul},
	{name: "Add", run: (*T).Add, model: add},
	unary("Tanh", (*T).Tanh, tanh),
	unary("Sin", (*T).Sin, sin),
	unary("Clone", (*T).Clone, copyOf),
	unary("takenTriple", alone(takenTriple), triple),
	unary("identity", alone(identity), copyOf),
	{name: "takenSquare", run: func(a, _ *T) *T { return takenSquare.Apply(a) },
		model: func(a, _ *number) *number { return mul(a, a) }, unary: true, once: true},
	{name: "takenProduct", run: expanded(takenProduct), model: mul},
	alongRows("Softmax", (*T).Softmax, softmax),
	// The results of the next two are recomputed, not kept.
	alongRows("RMSNorm", func(t *T, _ int) *T { return t.RMSNorm(nil, 1) }, rmsNorm),
	swiGLUOp, attentionOp,
	userSwiGLU, userRMSNorm, addedProduct, addedSquare, recomputedSin, innerGrad, innerGradInForward,
	{name: "Fuse", run: func(a, b *T) *T { return fused(a, b) },
		model: func(a, b *number) *number { return add(tanh(mul(a, b)), a) }},
	{name: "Fuse with constants", run: func(a, b *T) *T { return fusedWithConstants(a, b) },
		model: func(a, b *number) *number { return add(mul(mul(a, detach(b)), a), mul(detach(sin(a)), b)) }},
}

var copyFrom = op{name: "CopyFrom", run: (*T).CopyFrom, model: func(_, b *number) *number { return copyOf(b) }}

// rotation is a writer for rows of two elements.
var rotation = op{name: "RoPEInPlace", row: rotate, unary: true, run: func(a, _ *T) *T {
	return a.RoPEInPlace(tensor.Scalar(a.Scope(), 0.6), tensor.Scalar(a.Scope(), 0.8))
}}

// writers overwrite their first operand.
var writers = []op{
	{name: "MulInPlace", run: (*T).MulInPlace, model: mul},
	{name: "AddInPlace", run: (*T).AddInPlace, model: add},
	copyFrom,
	unary("TanhInPlace", (*T).TanhInPlace, tanh),
	unary("SinInPlace", (*T).SinInPlace, sin),
	alongRows("SoftmaxInPlace", (*T).SoftmaxInPlace, softmax),
	alongRows("CumSumInPlace", (*T).CumSumInPlace, cumSum),
	unary("FillInPlace", func(a *T) *T { return a.FillInPlace(0.75) }, func(*number) *number { return constant(0.75) }),
}

// modifiers are writers that are Functions.
var modifiers = []op{
	{name: "modifiedProduct", run: expanded(modifiedProduct), model: mul},
	unary("modifiedTanh", alone(modifiedTanh), tanh),
}

// matrixKernel launches a kernel on two tensors of one shape, of any rank up to 2.
func matrixKernel(k *kernel.Kernel) func(a, b *T) {
	return func(a, b *T) {
		a.Scope().Nest(func() *T {
			for a.Dim() < 2 {
				a, b = a.Unsqueeze(0), b.Unsqueeze(0)
			}
			tensor.Launch(k, a, b)
			return nil
		})
	}
}

var timesTwice = matrixKernel(kernel.New("times_twice", func(k *kernel.Builder) {
	x, g := k.Tensor("x", "rows", "cols"), k.Tensor("g", "rows", "cols")
	r := k.Grid("rows")
	k.Tiles("cols", func(c kernel.Range) { x.Store(x.Load(r, c).Mul(g.Load(r, c)).MulScalar(2), r, c) })
}))

// reverse stores the elements of its source backwards, so it is wrong if it reads what it has written.
var reverse = matrixKernel(kernel.New("reverse", func(k *kernel.Builder) {
	out, x := k.Tensor("out", "rows", "cols"), k.Tensor("x", "rows", "cols")
	mirror := func(dim string, i kernel.Range) kernel.Value { return k.Size(dim).Sub(i.Iota()).Sub(k.Int(1)) }
	r := k.Grid("rows")
	k.Loop("cols", func(c kernel.Range) { out.Store(x.Load(mirror("rows", r), mirror("cols", c)), r, c) })
}))

var takenSquare = tensor.Function{
	Name: "takenSquare",
	Forward: func(c *tensor.Context, in tensors) tensors {
		c.Save(in[0])
		return tensors{in[0].Mul(in[0])}
	},
	Backward: func(c *tensor.Context, grad tensors) tensors {
		x := c.Take(c.Saved(0))
		timesTwice(x, grad[0])
		return tensors{x}
	},
}

func takeAndTriple(c *tensor.Context, in tensors) tensors {
	return tensors{c.Take(in[0]).MulScalarInPlace(3)}
}

var takenTriple = tensor.Function{Name: "takenTriple", Forward: takeAndTriple, Backward: takeAndTriple, HigherOrder: true}

func passThrough(_ *tensor.Context, in tensors) tensors { return in }

var identity = tensor.Function{Name: "identity", Forward: passThrough, Backward: passThrough, HigherOrder: true}

func productBackward(c *tensor.Context, grad tensors) tensors {
	return tensors{c.Take(c.Saved(1)).MulInPlace(grad[0]), c.Take(grad[0]).MulInPlace(c.Saved(0))}
}

var takenProduct = tensor.Function{
	Name: "takenProduct",
	Forward: func(c *tensor.Context, in tensors) tensors {
		c.Save(in...)
		return tensors{c.Take(in[0]).MulInPlace(in[1])}
	},
	Backward:    productBackward,
	HigherOrder: true,
}

var modifiedProduct = tensor.Function{
	Name: "modifiedProduct",
	Forward: func(c *tensor.Context, in tensors) tensors {
		a := c.Modify(in[0])
		c.Save(a)
		a.MulInPlace(in[1])
		c.Save(in[1])
		return tensors{a}
	},
	Backward:    productBackward,
	HigherOrder: true,
}

var modifiedTanh = tensor.Function{
	Name: "modifiedTanh",
	Forward: func(c *tensor.Context, in tensors) tensors {
		y := c.Modify(in[0]).TanhInPlace()
		c.Save(y)
		return tensors{y}
	},
	Backward: func(c *tensor.Context, grad tensors) tensors {
		return tensors{c.Take(c.Saved(0)).SquareInPlace().NegInPlace().AddScalarInPlace(1).MulInPlace(grad[0])}
	},
	HigherOrder: true,
}
