package nn

import (
	"reflect"

	"github.com/slate/slate/tensor"
)

var paramType = reflect.TypeFor[tensor.Param]()

// presence is whether the values of a type can hold Params. It spares the walk a model's plain data.
type presence int

const (
	noParams    presence = iota
	maybeParams          // behind an interface
	hasParams
)

func (w *walk) presence(t reflect.Type) presence {
	p, known := w.presences[t]
	if !known {
		p = presenceIn(t, map[reflect.Type]bool{})
		w.presences[t] = p
	}
	return p
}

func presenceIn(t reflect.Type, seen map[reflect.Type]bool) (p presence) {
	if t == paramType {
		return hasParams
	}
	// A scope or a tensor leads to Params that are not the model's.
	if seen[t] || t.PkgPath() == paramType.PkgPath() {
		return noParams
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return maybeParams
	case reflect.Map:
		return max(presenceIn(t.Key(), seen), presenceIn(t.Elem(), seen))
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Chan:
		return presenceIn(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			p = max(p, presenceIn(field.Type, seen))
		}
	}
	return p
}
