package tensor

import "github.com/slate/slate/internal/kernels"

// lookup is a choice of rows from a table. Its derivative adds to those rows, and the derivative of that is a lookup again.
type lookup struct {
	rows    int
	padding int // the row that gets no gradient, if padded
	padded  bool
}

// EmbeddingOption changes what [Embedding] does.
type EmbeddingOption func(*lookup)

// PaddingRow makes one row of the weight get no gradient from the lookup. A negative row counts from the end.
func PaddingRow(row int) EmbeddingOption {
	return func(l *lookup) { l.padding, l.padded = row, true }
}

// Embedding returns the row of the matrix weight that each of the integers ids names, in the
// shape of ids with one more dimension. The backward adds straight into the weight's gradient.
func Embedding(weight, ids *Tensor, opts ...EmbeddingOption) *Tensor {
	c := begin("Embedding", weight, ids)
	defer c.end()
	if c.mustBeFloat(weight); !ids.dtype.IsInt() {
		c.fail(ErrDType, "the ids must be integers")
	}
	if weight.l.Rank != 2 {
		c.fail(ErrShape, "the weight must be a matrix with a row for each id")
	}
	l := lookup{rows: weight.Size(0), padding: -1}
	applyOptions(c.opName(), &l, opts)
	if l.padded && (l.padding < -l.rows || l.padding >= l.rows) {
		c.fail(ErrIndex, "the padding row %d is out of range for %d rows", l.padding, l.rows)
	}
	if l.padded && l.padding < 0 {
		l.padding += l.rows
	}
	shape := c.rowMajor(append(ids.Shape(), weight.Size(1))...)
	c.mustIndex(ids, l.rows)
	return c.yield(l.gather(weight, ids.Reshape(ids.l.Len())).alias(shape))
}

func (l lookup) gather(table, ids *Tensor) *Tensor {
	s := table.scope
	d := s.record(l.gatherBackward, table)
	d.save(ids)
	out := s.empty(table.dtype, ids.Size(0), table.Size(1))
	s.launch(kernels.GatherRows, out, table, ids)
	return d.output(out)
}

func (l lookup) gatherBackward(b *backprop) {
	g, ids := b.grad(0), b.saved(0)
	add := func(sum *Tensor, fresh bool) {
		if fresh {
			sum.fill(0)
		}
		b.launch(kernels.AddRows.WithInt("skip", int64(l.padding)), sum, g, ids)
	}
	if !b.recorded() {
		b.into(0, wide(g.dtype), add)
		return
	}
	d := b.record(func(b *backprop) {
		ids := b.saved(0)
		b.give(0, lookup{rows: l.rows, padding: -1}.gather(b.grad(0), ids).MaskedFill(ids.EqScalar(float64(l.padding)).Unsqueeze(1), 0))
	}, g)
	d.save(ids)
	sum := b.empty(wide(g.dtype), l.rows, g.Size(1))
	add(sum, true)
	b.give(0, d.output(sum))
}
