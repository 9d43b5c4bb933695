package nn

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/slate/slate/tensor"
)

// NamedParam is a Param with its path in a model, such as "blocks.0.attention.qkv.weight".
type NamedParam struct {
	Name  string
	Param *tensor.Param
	// Aliases are the other paths that lead to a tied Param.
	Aliases []string
}

// Params returns each Param of a model once, frozen ones and buffers included, in the order of [NamedParams].
func Params(model any) []*tensor.Param {
	var params []*tensor.Param
	for _, named := range NamedParams(model) {
		params = append(params, named.Param)
	}
	return params
}

// NamedParams returns each Param of a model once, under the first path that leads to it.
//
// It follows pointers, interfaces, struct fields whether exported or not, slices, arrays, and maps in
// the order of their keys. A field's part of the path is its name in snake case, or what a tag such as
// `slate:"q_proj"` says; an embedded struct with no tag adds no part. `slate:"-"` leaves a field out.
// Nil Params are passed over, and cycles are harmless. It cannot see what a func has captured.
//
// It panics if a Param has no lasting name: one in a channel, an atomic.Pointer, a map's key or a map whose
// keys are neither strings nor integers, one more than 1,000 levels deep, or two with the same path.
func NamedParams(model any) []NamedParam { return walkOver(model).found }

// Linears returns each [Linear] of a model once, in the order of [NamedParams]. It finds those
// that can be changed: give it a pointer to a model that holds one by value.
func Linears(model any) []*Linear { return walkOver(model).linears }

func walkOver(model any) *walk {
	w := &walk{places: map[*tensor.Param]int{}, owners: map[string]*tensor.Param{}, visits: map[identity]*visit{}, presences: map[reflect.Type]presence{}}
	w.value(reflect.ValueOf(model), "", 0)
	return w
}

const maxDepth = 1000

type walk struct {
	found       []NamedParam
	linears     []*Linear
	places      map[*tensor.Param]int // in found
	owners      map[string]*tensor.Param
	occurrences []NamedParam // every time that the walk itself met a Param
	visits      map[identity]*visit
	presences   map[reflect.Type]presence
}

// identity tells one pointer, map or slice from another.
type identity struct {
	of      reflect.Type
	address uintptr
	length  int
}

// visit is what was found below a pointer, map or slice.
type visit struct {
	path        string
	occurrences []NamedParam // none until the visit has ended
}

func refuse(path, reason string) {
	panic(tensor.NewError(tensor.ErrArgument, "NamedParams", "%q %s: change it, or leave it out with the tag `slate:\"-\"`", path, reason))
}

func (w *walk) value(v reflect.Value, path string, depth int) {
	if !v.IsValid() || w.presence(v.Type()) == noParams {
		return
	}
	switch t := v.Type(); {
	case depth > maxDepth:
		refuse(path[:min(len(path), 60)], "leads more than 1,000 levels deep")
	case t == paramType:
		refuse(path, "is a tensor.Param, not a pointer to one")
	case t.Kind() == reflect.Pointer && t.Elem() == paramType:
		// Interface refuses a value that was reached through an unexported field.
		w.add((*tensor.Param)(v.UnsafePointer()), path)
	case t.Kind() == reflect.Chan || t.PkgPath() == "sync/atomic":
		if w.presence(t) == hasParams {
			refuse(path, "holds Params that cannot be listed")
		}
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Map || t.Kind() == reflect.Slice:
		w.once(v, path, depth)
	default:
		w.parts(v, path, depth)
	}
}

// once walks a value that others may share. Meeting it again only gives its Params more names.
func (w *walk) once(v reflect.Value, path string, depth int) {
	id := identity{of: v.Type(), address: v.Pointer()}
	if v.Kind() == reflect.Slice {
		id.length = v.Len()
	}
	if first := w.visits[id]; first != nil {
		for _, seen := range first.occurrences {
			w.name(seen.Param, join(path, strings.TrimPrefix(seen.Name[len(first.path):], ".")))
		}
		return
	}
	this, start := &visit{path: path}, len(w.occurrences)
	w.visits[id] = this
	w.parts(v, path, depth)
	this.occurrences = w.occurrences[start:]
}

func (w *walk) parts(v reflect.Value, path string, depth int) {
	switch v.Kind() {
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[Linear]() && v.CanAddr() {
			if l := (*Linear)(v.Addr().UnsafePointer()); !slices.Contains(w.linears, l) {
				w.linears = append(w.linears, l)
			}
		}
		for i := range v.NumField() {
			if name := fieldName(v.Type().Field(i)); name != "-" {
				w.value(v.Field(i), join(path, name), depth+1)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.value(v.Index(i), join(path, strconv.Itoa(i)), depth+1)
		}
	case reflect.Map:
		w.entries(v, path, depth)
	default:
		w.value(v.Elem(), path, depth+1)
	}
}

func (w *walk) entries(m reflect.Value, path string, depth int) {
	type entry struct {
		key   string
		value reflect.Value
	}
	var entries []entry
	for key, value := range m.Seq2() {
		name, ok := keyName(key)
		if ok {
			entries = append(entries, entry{name, value})
			continue
		}
		before := len(w.occurrences)
		w.value(key, join(path, "?"), depth+1)
		w.value(value, join(path, "?"), depth+1)
		if len(w.occurrences) > before {
			refuse(path, "is a map of Params whose keys are neither strings nor integers")
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	for _, e := range entries {
		w.value(e.value, join(path, e.key), depth+1)
	}
}

func keyName(key reflect.Value) (name string, ok bool) {
	switch {
	case key.Kind() == reflect.String:
		return key.String(), true
	case key.CanInt():
		return strconv.FormatInt(key.Int(), 10), true
	case key.CanUint():
		return strconv.FormatUint(key.Uint(), 10), true
	}
	return "", false
}

func (w *walk) add(p *tensor.Param, path string) {
	if p != nil {
		w.occurrences = append(w.occurrences, NamedParam{Name: path, Param: p})
		w.name(p, path)
	}
}

func (w *walk) name(p *tensor.Param, path string) {
	switch w.owners[path] {
	case p:
		return
	case nil:
		w.owners[path] = p
	default:
		refuse(path, "is the name of two Params")
	}
	if i, tied := w.places[p]; tied {
		w.found[i].Aliases = append(w.found[i].Aliases, path)
		return
	}
	w.places[p] = len(w.found)
	w.found = append(w.found, NamedParam{Name: path, Param: p})
}

func join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}

func fieldName(f reflect.StructField) string {
	if tag := f.Tag.Get("slate"); tag != "" || f.Anonymous && f.Type != reflect.PointerTo(paramType) {
		return tag
	}
	return snakeCase(f.Name)
}

// snakeCase turns "GateUp" into "gate_up", and "KVHeads" into "kv_heads".
func snakeCase(name string) string {
	var snake []rune
	letters := []rune(name)
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' {
			if !unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1]) {
				snake = append(snake, '_')
			}
		}
		snake = append(snake, unicode.ToLower(r))
	}
	return string(snake)
}
