package kernel

import "github.com/slate/slate/internal/ir"

// GridTiles runs one program for each tile of dim, in parallel, and returns this program's tile. The device chooses
// the size of a tile. As between programs, no lane of it may touch an element that another stores to, so every
// Store must have lanes along it, and a value that is reduced along it may be written only atomically.
func (k *Builder) GridTiles(dim string) Range { return Range{k.value(k.open().GridTiles(dim))} }

// Whole returns a range with a lane for every index of dim, which is then one tile. It is for a short dimension,
// such as the width of an attention's head: a launch whose tiles do not fit the device is an error.
func (k *Builder) Whole(dim string) Range { return Range{k.value(k.open().Whole(dim))} }

// Dot returns the sum of a·b over the current tile of a range, along which both have lanes. If each has one other
// range, that is a product of matrices. Half types are summed in float32.
//
// A GPU runs it on the tensor cores if a and b are of one half type: each either loaded as such, or cast to it.
func (k *Builder) Dot(a, b Value, along Range) Value {
	return k.value(k.open().Dot(k.own(a), k.own(b), k.own(along.v)))
}

// Broadcast returns v with lanes along more ranges. Operands are broadcast without it: it gives a [Var] its shape.
func (v Value) Broadcast(ranges ...Range) Value {
	along := make([]ir.Value, len(ranges))
	for i, r := range ranges {
		along[i] = v.k.own(r.v)
	}
	return v.k.value(v.k.open().Broadcast(v.v, along...))
}

// SumAlong returns the sum of v over the current tile of a range. It keeps v's lanes along any other.
func (v Value) SumAlong(r Range) Value { return v.reduce(ir.OpSumAlong, r) }

// MaxAlong returns the largest v over the current tile of a range, or NaN if there is one.
func (v Value) MaxAlong(r Range) Value { return v.reduce(ir.OpMaxAlong, r) }

// MinAlong returns the smallest v over the current tile of a range, or NaN if there is one.
func (v Value) MinAlong(r Range) Value { return v.reduce(ir.OpMinAlong, r) }

func (v Value) reduce(op ir.Op, r Range) Value {
	return v.k.value(v.k.open().Reduce(op, v.v, v.k.own(r.v)))
}
