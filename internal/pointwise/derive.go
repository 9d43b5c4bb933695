package pointwise

import (
	"slices"

	"github.com/slate/slate/internal/ir"
)

// Derivative is the backward of a Function, for some of its inputs.
type Derivative struct {
	wanted uint64
	// Function takes the gradient of each output, then the Saved tensors, and the same scalars.
	// It is nil if no gradient needs computing.
	Function *Function
	// Saved lists what it reads of the forward pass, counting the inputs and then the outputs.
	Saved []int
	// Grads says, for each input, where its gradient comes from.
	Grads []Source
}

// Source is the origin of one input's gradient.
type Source struct {
	// Computed means output Index of the derivative's Function. Passed means the gradient of
	// output Index, as it is. With neither, the gradient is zero.
	Computed, Passed bool
	Index            int
}

// Derivative returns the backward for the inputs whose bits are set in wanted. It reads a saved
// result, unless recomputing that from the inputs means saving fewer tensors.
func (f *Function) Derivative(wanted uint64) *Derivative {
	if d := f.findDerivative(wanted); d != nil {
		return d
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.findDerivative(wanted)
	if d == nil {
		d = f.derive(wanted)
		list := []*Derivative{d}
		if old := f.derivatives.Load(); old != nil {
			list = append(list, *old...)
		}
		f.derivatives.Store(&list)
	}
	return d
}

func (f *Function) findDerivative(wanted uint64) *Derivative {
	if list := f.derivatives.Load(); list != nil {
		for _, d := range *list {
			if d.wanted == wanted {
				return d
			}
		}
	}
	return nil
}

func (f *Function) derive(wanted uint64) *Derivative {
	seeds := make([]*Expr, len(f.outputs))
	sums := adjoints{}
	for i, y := range f.outputs {
		seeds[i] = Input(i)
		sums.add(y, seeds[i])
	}
	order := walk(f.outputs, nil)
	sums.propagate(order)

	byInput := make([]*Expr, f.inputs)
	for _, x := range order {
		if x.op == input && wanted>>x.index&1 == 1 {
			byInput[x.index] = plus(byInput[x.index], sums[x])
		}
	}
	d := &Derivative{wanted: wanted, Grads: make([]Source, f.inputs)}
	var computed []*Expr
	for i, g := range byInput {
		if seed := slices.Index(seeds, g); seed >= 0 {
			d.Grads[i] = Source{Passed: true, Index: seed}
		} else if g != nil {
			d.Grads[i] = Source{Computed: true, Index: len(computed)}
			computed = append(computed, g)
		}
	}
	if computed != nil {
		d.Function, d.Saved = f.close(computed, seeds, f.outputs)
		if recomputing, saved := f.close(computed, seeds, nil); len(saved) < len(d.Saved) {
			d.Function, d.Saved = recomputing, saved
		}
	}
	return d
}

// close makes a function of gradients, which are expressions over seeds and the nodes of f. Each
// input of f that they reach, and each of results, becomes an input after the seeds.
func (f *Function) close(gradients, seeds, results []*Expr) (*Function, []int) {
	stop := map[*Expr]bool{}
	for _, y := range results {
		stop[y] = len(y.args) > 0
	}
	var saved []int
	inputs := map[int]*Expr{}
	read := func(source int) *Expr {
		if inputs[source] == nil {
			inputs[source] = Input(len(seeds) + len(saved))
			saved = append(saved, source)
		}
		return inputs[source]
	}
	outputs := rebuild(gradients, stop, func(x *Expr) *Expr {
		switch {
		case slices.Contains(seeds, x):
			return x
		case stop[x]:
			return read(f.inputs + slices.Index(results, x))
		}
		return read(x.index)
	})
	nodes := len(walk(outputs, nil))
	return &Function{name: f.name + "_grad", inputs: len(seeds) + len(saved), scalars: f.scalars, outputs: outputs, nodes: nodes}, saved
}

// adjoints holds the gradient that has reached each node so far.
type adjoints map[*Expr]*Expr

func plus(a, b *Expr) *Expr {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return a.add(b)
}

func (sums adjoints) add(x, g *Expr) { sums[x] = plus(sums[x], g) }

// propagate passes gradients down through nodes, which are listed operands first.
func (sums adjoints) propagate(nodes []*Expr) {
	for _, y := range slices.Backward(nodes) {
		if g := sums[y]; g != nil && len(y.args) > 0 {
			sums.pass(y, g)
		}
	}
}

func (sums adjoints) pass(y, g *Expr) {
	row, point := &table[y.op], y.point()
	point.y, point.g = y, g
	switch {
	case y.op == cast:
		if y.from.IsFloat() && y.to.IsFloat() {
			sums.add(y.args[0], Cast(g, y.to, ir.TypeOf(y.from).DType()))
		}
	case row.derive != nil:
		passed := row.derive(point)
		for i, arg := range y.args {
			sums.add(arg, passed[i])
		}
	case row.define != nil:
		definition := row.define(point)
		sums.add(definition, g)
		operands := map[*Expr]bool{}
		for _, arg := range y.args {
			operands[arg] = true
		}
		inner := walk([]*Expr{definition}, operands)
		sums.propagate(slices.DeleteFunc(inner, func(x *Expr) bool { return operands[x] }))
	}
}
