package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/einsum"
)

// Outer returns the matrix of the products t[i]·u[j] of two vectors.
func (t *Tensor) Outer(u *Tensor) *Tensor {
	c := begin("Outer", t, u)
	defer c.end()
	if t.l.Rank != 1 || u.l.Rank != 1 {
		c.fail(ErrShape, "it needs two vectors")
	}
	return c.yield(t.Unsqueeze(1).Mul(u))
}

// maxEinsumOperands keeps the search for an order of products quick.
const maxEinsumOperands = 64

// Einsum multiplies operands and sums the products, as an equation such as "bij,bjk->bik" says. That names each dimension by a letter,
// or any number of them by "...". A letter that an operand repeats takes a diagonal, one that the result lacks is summed over,
// and a size of 1 is broadcast. With no "->" the result has the "..." and then, in the order of ASCII, the letters that occur once.
//
// It multiplies two operands at a time, those with the smallest product first, by [Tensor.MatMul] where floats are summed.
// The result of one operand, with nothing summed, is a view.
func Einsum(equation string, operands ...*Tensor) *Tensor {
	c := begin("Einsum", operands...)
	defer c.end()
	if len(operands) > maxEinsumOperands {
		c.fail(ErrArgument, "it takes at most %d operands: split it", maxEinsumOperands)
	}
	shapes := make([][]int, len(operands))
	for i, t := range operands {
		shapes[i] = t.l.Shape()
	}
	e, err := einsum.Parse(equation)
	if err != nil {
		c.fail(ErrArgument, "%v", err)
	}
	if e, err = e.Bind(shapes); err != nil {
		c.fail(ErrShape, "%v", err)
	}
	factors := make([]labelled, len(operands))
	for i, t := range operands {
		factors[i] = labelled{t, e.Operands[i]}.distinct(&e.Sizes)
	}
	for len(factors) > 1 {
		i, j, kept := e.NextPair(labelsOf(factors))
		factors[i] = factors[i].contract(factors[j], kept, &e.Sizes)
		factors = slices.Delete(factors, j, j+1)
	}
	return c.yield(factors[0].keeping(e.Result).ordered(e.Result))
}

// labelled is a tensor with a label for each dimension.
type labelled struct {
	t      *Tensor
	labels einsum.Labels
}

func labelsOf(factors []labelled) (all []einsum.Labels) {
	for _, f := range factors {
		all = append(all, f.labels)
	}
	return all
}

// distinct returns a view with each label once, and without the dimensions that are broadcast.
func (x labelled) distinct(sizes *einsum.Sizes) labelled {
	for d := len(x.labels) - 1; d >= 0; d-- {
		label, rest := x.labels[d], slices.Concat(x.labels[:d], x.labels[d+1:])
		if first := slices.Index(x.labels, label); first < d {
			return labelled{x.t.Diagonal(first, d, 0), append(slices.Delete(rest, first, first+1), label)}.distinct(sizes)
		}
		if x.t.Size(d) != sizes[label] {
			x = labelled{x.t.Squeeze(d), rest}
		}
	}
	return x
}

// keeping sums over the labels that are not among kept.
func (x labelled) keeping(kept einsum.Labels) labelled {
	if summed := x.labels.Without(kept); len(summed) > 0 {
		return labelled{x.t.Sum(x.labels.Places(summed)...), x.labels.Among(kept)}
	}
	return x
}

func (x labelled) ordered(labels einsum.Labels) *Tensor {
	return x.t.Permute(x.labels.Places(labels)...)
}

// contract multiplies x and y, and sums over the labels that are not among kept.
func (x labelled) contract(y labelled, kept einsum.Labels, sizes *einsum.Sizes) labelled {
	x, y = x.keeping(slices.Concat(kept, y.labels)), y.keeping(slices.Concat(kept, x.labels))
	shared, rows, columns := x.labels.Among(y.labels), x.labels.Without(y.labels), y.labels.Without(x.labels)
	batch, inner := shared.Among(kept), shared.Without(kept)
	matrices := func(z labelled, down, across einsum.Labels) *Tensor {
		return z.ordered(slices.Concat(batch, down, across)).Reshape(product(sizes.Of(batch)), product(sizes.Of(down)), product(sizes.Of(across)))
	}
	a, b := matrices(x, rows, inner), matrices(y, inner, columns)
	var out *Tensor
	switch d := dtype.Promote(a.dtype, b.dtype); {
	case a.Size(2) == 1:
		out = a.Mul(b)
	case d.IsFloat():
		out = a.MatMul(b)
	default:
		out = a.Unsqueeze(3).Mul(b.Unsqueeze(1)).Sum(2).To(d)
	}
	labels := slices.Concat(batch, rows, columns)
	return labelled{out.Reshape(sizes.Of(labels)...), labels}
}
