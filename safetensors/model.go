package safetensors

import (
	"fmt"
	"slices"

	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// Save writes every Param of a model to a file, as [WriteFile] does. A tied Param is stored once.
// It refuses a model that a failure has left half updated.
func Save(s *tensor.Scope, path string, model any) error {
	return s.Do(func() error {
		tensors := map[string]*tensor.Tensor{}
		for _, p := range nn.NamedParams(model) {
			tensors[p.Name] = p.Param.Value(s)
		}
		if len(tensors) == 0 {
			return fmt.Errorf("cannot write %s: the model, a %T, has no Params", path, model)
		}
		return WriteFile(path, tensors, map[string]string{"format": "pt"})
	})
}

type loadOptions struct{ allowMissing, allowExtra bool }

// LoadOption changes what [Load] accepts.
type LoadOption func(*loadOptions)

// AllowMissing lets the file lack some of the model's Params, which keep their values.
func AllowMissing() LoadOption { return func(o *loadOptions) { o.allowMissing = true } }

// AllowExtra lets the file hold tensors that the model has no Param for.
func AllowExtra() LoadOption { return func(o *loadOptions) { o.allowExtra = true } }

// Load overwrites the Params of a model from what [Open] finds at path, converting between float types,
// and drops their gradients. The Params stay the same ones, so ties and optimizers still hold. A tied
// Param is read from the first of its names that the file has.
//
// Names, shapes and types are all checked first, so a file that does not fit changes nothing.
// If reading itself then fails, the model must be loaded again.
func Load(s *tensor.Scope, path string, model any, opts ...LoadOption) error {
	var set loadOptions
	for _, apply := range opts {
		if apply == nil {
			return tensor.NewError(tensor.ErrArgument, "Load", "an option is nil")
		}
		apply(&set)
	}
	f, err := Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // it was only read
	return s.Do(func() error {
		params, err := f.match(nn.NamedParams(model), set)
		for _, p := range params {
			s.Restore(p.Param, func(w *tensor.Tensor) {
				if err := f.ReadInto(w, p.Name); err != nil {
					// Only a panic marks a Param that was written in part.
					panic(tensor.NewError(tensor.ErrInvalid, "Load", "%v", err))
				}
			})
		}
		return err
	})
}

// match returns the Params to load, each under the name that it has in the file.
func (f *File) match(params []nn.NamedParam, set loadOptions) ([]nn.NamedParam, error) {
	var matched []nn.NamedParam
	known := map[string]bool{}
	for _, p := range params {
		names := append([]string{p.Name}, p.Aliases...)
		for _, name := range names {
			known[name] = true
		}
		if i := slices.IndexFunc(names, f.has); i >= 0 {
			p.Name = names[i]
		} else if set.allowMissing {
			continue
		}
		if err := f.Check(p.Name, p.Param.DType(), p.Param.Shape()...); err != nil {
			return nil, err
		}
		matched = append(matched, p)
	}
	for _, name := range f.Names() {
		if !known[name] && !set.allowExtra {
			return nil, fmt.Errorf("%s has a tensor %q that the model has no Param for: to pass over such tensors, give AllowExtra", f.path, name)
		}
	}
	if len(matched) == 0 {
		return nil, fmt.Errorf("%s has none of the model's %d Params: compare its names with those of nn.NamedParams", f.path, len(params))
	}
	return matched, nil
}

func (f *File) has(name string) bool {
	_, ok := f.file.Lookup(name)
	return ok
}
