package nn

import (
	"reflect"

	"github.com/slate/slate/tensor"
)

var paramType = reflect.TypeFor[tensor.Param]()

// holding is what a type says about Params in its values. It spares the walk a model's plain data.
type holding int

const (
	never     holding = iota
	ifDynamic         // behind an interface
	surely
)

func (w *walk) holding(t reflect.Type) holding {
	h, known := w.kinds[t]
	if !known {
		h = holdingOf(t, map[reflect.Type]bool{})
		w.kinds[t] = h
	}
	return h
}

func holdingOf(t reflect.Type, seen map[reflect.Type]bool) (h holding) {
	if t == paramType {
		return surely
	}
	// A scope or a tensor leads to Params that are not the model's.
	if seen[t] || t.PkgPath() == paramType.PkgPath() {
		return never
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return ifDynamic
	case reflect.Map:
		return max(holdingOf(t.Key(), seen), holdingOf(t.Elem(), seen))
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Chan:
		return holdingOf(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			h = max(h, holdingOf(field.Type, seen))
		}
	}
	return h
}
