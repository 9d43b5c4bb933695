package kernel

import "github.com/slate/slate/internal/ir"

// Builder collects the definition of a kernel. It is valid only inside the function given to [New].
type Builder struct{ b *ir.Builder }

// Tensor declares the next tensor argument, naming each of its dimensions. Dimensions
// with one name must have one size, which every launch checks. Any strides will do.
func (k *Builder) Tensor(name string, dims ...string) Tensor {
	return Tensor{k: k, ref: k.open().Tensor(name, dims...), mask: ir.None}
}

// Scalar declares a float that is given at launch, by [Kernel.With].
func (k *Builder) Scalar(name string) Value { return k.value(k.open().Scalar(ir.Scalar{Name: name})) }

// IntScalar declares an integer that is given at launch, by [Kernel.WithInt].
func (k *Builder) IntScalar(name string) Value {
	return k.value(k.open().Scalar(ir.Scalar{Name: name, Int: true}))
}

// Constant declares a number that is given by [Kernel.With] and compiled in, as if by
// [Builder.Number]. The kernel is compiled once for each value.
func (k *Builder) Constant(name string) Value {
	return k.value(k.open().Scalar(ir.Scalar{Name: name, Constant: true}))
}

// Number returns a constant. Like an untyped constant in Go, it takes the type of
// what it is combined with; on its own it is a float.
func (k *Builder) Number(x float64) Value { return k.value(k.open().Literal(x)) }

// Int returns an integer constant.
func (k *Builder) Int(n int64) Value { return k.value(k.open().Int(n)) }

// Size returns the size of a dimension, as an integer.
func (k *Builder) Size(dim string) Value { return k.value(k.open().Size(dim)) }

// Grid runs one program for each index of dim, in parallel, and returns this program's index.
// Several calls make a grid of several dimensions.
func (k *Builder) Grid(dim string) Range { return Range{k.value(k.open().Grid(dim))} }

// Tiles makes one pass over dim, a tile of neighbouring indices at a time. A value that depends on
// the range has one lane for each index of the tile. The device chooses the size of a tile.
//
// Within a pass, a lane must not touch an element that another
// lane stores; a later pass sees all the stores of an earlier one.
func (k *Builder) Tiles(dim string, body func(c Range)) {
	k.open().Loop(ir.OpTiles, dim, k.body(dim, body))
}

// Loop visits the indices of dim one at a time, in order. It may stand inside or around Tiles.
func (k *Builder) Loop(dim string, body func(i Range)) {
	k.open().Loop(ir.OpLoop, dim, k.body(dim, body))
}

// TilesBetween is Tiles over the indices of dim from one integer up to another, which is left out.
//
// The bounds may have lanes along one range, as a causal attention's do along its queries. A lane outside its own
// bounds then counts in no reduction or Dot and writes nothing, and a tile that is outside for all is skipped.
func (k *Builder) TilesBetween(dim string, from, to Value, body func(c Range)) {
	k.open().Between(ir.OpTiles, dim, k.own(from), k.own(to), k.body(dim, body))
}

// LoopBetween is Loop over the indices of dim from one integer up to another, which is left out. Neither may have lanes.
func (k *Builder) LoopBetween(dim string, from, to Value, body func(i Range)) {
	k.open().Between(ir.OpLoop, dim, k.own(from), k.own(to), k.body(dim, body))
}

func (k *Builder) body(dim string, body func(Range)) func(ir.Value) {
	if body == nil {
		ir.Fail("the body of the loop over %q is nil", dim)
	}
	return func(index ir.Value) { body(Range{k.value(index)}) }
}

// Sum makes a pass over dim and returns the sum of term.
func (k *Builder) Sum(dim string, term func(c Range) Value) Value { return k.fold(ir.OpSum, dim, term) }

// Mean makes a pass over dim and returns the mean of term, in the kernel's float type.
func (k *Builder) Mean(dim string, term func(c Range) Value) Value {
	return k.Sum(dim, term).Float().Div(k.Size(dim).Float())
}

// Max makes a pass over dim and returns the largest value of term.
func (k *Builder) Max(dim string, term func(c Range) Value) Value { return k.fold(ir.OpMax, dim, term) }

// Min makes a pass over dim and returns the smallest value of term.
func (k *Builder) Min(dim string, term func(c Range) Value) Value { return k.fold(ir.OpMin, dim, term) }

func (k *Builder) fold(op ir.Op, dim string, term func(c Range) Value) (result Value) {
	if term == nil {
		ir.Fail("the term of the %s over %q is nil", op, dim)
	}
	k.Tiles(dim, func(c Range) { result = k.apply(op, term(c)) })
	return result
}

// Var declares a running value, with the type of initial, to carry from one turn of a loop to the
// next. It has the lanes of initial, which [Value.Broadcast] can give it.
// If that has none, it holds one number outside Tiles, and one for each lane inside.
func (k *Builder) Var(initial Value) Var { return Var{k.value(k.open().Var(k.own(initial)))} }

// Where returns a where condition is true, and b elsewhere.
func (k *Builder) Where(condition, a, b Value) Value { return k.apply(ir.OpWhere, condition, a, b) }

// Random returns a float drawn uniformly from [0, 1). It is a function of the integers seed and
// counter alone, the same on every device: give each element its own counter.
func (k *Builder) Random(seed, counter Value) Value { return k.apply(ir.OpRandom, seed, counter) }

func (k *Builder) value(v ir.Value) Value { return Value{k, v} }

// open returns the definition that k is adding to.
func (k *Builder) open() *ir.Builder {
	if k == nil || k.b == nil {
		ir.Fail("a Builder, Value, Range, Var or Tensor is used before it is set: get it from the Builder that New supplies")
	}
	return k.b
}

// own returns v's place in this kernel.
func (k *Builder) own(v Value) ir.Value {
	if k.open() != v.k.open() {
		ir.Fail("it uses a value or a tensor from the definition of another kernel: share a Go function that builds it in each")
	}
	return v.v
}

func (k *Builder) apply(op ir.Op, operands ...Value) Value {
	args := make([]ir.Value, len(operands))
	for i, v := range operands {
		args[i] = k.own(v)
	}
	return k.value(k.b.Apply(op, args...))
}

// Var is a running value. See [Builder.Var].
type Var struct{ v Value }

// Get returns the value that the variable has at this point.
func (v Var) Get() Value { return v.v.apply(ir.OpGet) }

// Set gives the variable a new value.
func (v Var) Set(to Value) {
	variable := v.v.k.own(v.v)
	v.v.k.b.Set(variable, v.v.k.own(to))
}
