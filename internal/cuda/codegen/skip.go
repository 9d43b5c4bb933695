package codegen

import (
	"slices"

	"github.com/slate/slate/internal/ir"
)

// skipIfIdle puts what comes until end under a condition, if a loop does nothing without that.
func (e *emitter) skipIfIdle(loop ir.Value) (end func()) {
	conditions, ok := e.conditionsOf(loop)
	conditions = slices.DeleteFunc(conditions, func(v ir.Value) bool { return v > loop || e.p.At(v).Lanes() })
	if !ok || len(conditions) == 0 {
		return func() {}
	}
	e.open("if (%s)", e.use(slices.Max(conditions)))
	return e.close
}

// conditionsOf returns those on which every effect of v depends, and whether it has any. Where threads meet, they all must come.
func (e *emitter) conditionsOf(v ir.Value) (conditions []ir.Value, effects bool) {
	switch in := e.p.At(v); {
	case in.Op.CrossesLanes() || in.Op == ir.OpSet:
		return nil, true
	case in.Op.IsWrite() || in.Op.IsAccess() && e.p.Checked: // a load may report a fault
		return e.conjuncts(in.Mask), true
	}
	for _, inner := range e.p.At(v).Body {
		switch own, has := e.conditionsOf(inner); {
		case e.barriers[inner]:
			return nil, true
		case has && effects:
			conditions = slices.DeleteFunc(conditions, func(c ir.Value) bool { return !slices.Contains(own, c) })
		case has:
			conditions, effects = own, true
		}
	}
	return conditions, effects
}

// conjuncts returns a mask and all that it implies.
func (e *emitter) conjuncts(mask ir.Value) []ir.Value {
	if mask == ir.None {
		return nil
	}
	found := []ir.Value{mask}
	if in := e.p.At(mask); in.Op == ir.OpAnd {
		found = slices.Concat(found, e.conjuncts(in.Args[0]), e.conjuncts(in.Args[1]))
	}
	return found
}
