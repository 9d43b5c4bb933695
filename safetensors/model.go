package safetensors

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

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

type loadOptions struct {
	allowMissing, allowExtra bool
	*renaming                // behind a pointer, since the released type is comparable
}

type renaming struct{ renames []func(string) string }

// LoadOption changes what [Load] accepts.
type LoadOption func(*loadOptions)

// AllowMissing lets the file lack some of the model's Params, which keep their values.
func AllowMissing() LoadOption { return func(o *loadOptions) { o.allowMissing = true } }

// AllowExtra lets the file hold tensors that the model has no Param for.
func AllowExtra() LoadOption { return func(o *loadOptions) { o.allowExtra = true } }

// Rename gives each of the file's tensors the name that it has in the model, such as one without a prefix.
// For "" the tensor is passed over. Several renamings apply in order.
func Rename(rename func(inFile string) (inModel string)) LoadOption {
	return func(o *loadOptions) { o.renames = append(o.renames, rename) }
}

// Load overwrites the Params of a model from what [Open] finds at path, converting between float types,
// and drops their gradients. The Params stay the same ones, so ties and optimizers still hold. A tied
// Param is read from the first of its names that the file has.
//
// Names, shapes and types are all checked first, so a file that does not fit changes nothing.
// If reading itself then fails, the model must be loaded again.
func Load(s *tensor.Scope, path string, model any, opts ...LoadOption) error {
	set := loadOptions{renaming: &renaming{}}
	for _, apply := range opts {
		if apply == nil {
			return tensor.NewError(tensor.ErrArgument, "Load", "an option is nil")
		}
		apply(&set)
	}
	if slices.ContainsFunc(set.renames, func(rename func(string) string) bool { return rename == nil }) {
		return tensor.NewError(tensor.ErrArgument, "Load", "the function of Rename is nil")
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

// renamed returns the name in the file of each tensor that is to be loaded, by its name in the model.
func (f *File) renamed(renames []func(string) string) (map[string]string, error) {
	stored := map[string]string{}
	for _, inFile := range f.Names() {
		name := inFile
		for _, rename := range renames {
			if name != "" {
				name = rename(name)
			}
		}
		if other, taken := stored[name]; taken {
			return nil, fmt.Errorf("%s: Rename gives both %q and %q the name %q", f.path, other, inFile, name)
		}
		if name != "" || inFile == "" { // the Param of a model that is nothing else has no name
			stored[name] = inFile
		}
	}
	return stored, nil
}

// match returns the Params to load, each under the name that it has in the file.
func (f *File) match(params []nn.NamedParam, set loadOptions) ([]nn.NamedParam, error) {
	stored, err := f.renamed(set.renames)
	if err != nil {
		return nil, err
	}
	var matched []nn.NamedParam
	for _, p := range params {
		var found []string
		for _, name := range append([]string{p.Name}, p.Aliases...) {
			if inFile, ok := stored[name]; ok {
				found = append(found, inFile)
				delete(stored, name)
			}
		}
		switch {
		case found == nil && set.allowMissing:
			continue
		case found == nil && set.renames != nil:
			return nil, fmt.Errorf("%s has no tensor that is renamed to %q", f.path, p.Name)
		case found == nil:
			return nil, fmt.Errorf("%s has no tensor %q", f.path, p.Name)
		}
		p.Name = found[0]
		if err := f.Check(p.Name, p.Param.DType(), p.Param.Shape()...); err != nil {
			return nil, err
		}
		matched = append(matched, p)
	}
	if len(stored) > 0 && !set.allowExtra {
		name := slices.Min(slices.Collect(maps.Keys(stored)))
		described := strconv.Quote(stored[name])
		if name != stored[name] {
			described += fmt.Sprintf(", renamed to %q,", name)
		}
		return nil, fmt.Errorf("%s has a tensor %s that the model has no Param for: to pass over such tensors, give AllowExtra", f.path, described)
	}
	if len(matched) == 0 {
		return nil, fmt.Errorf("%s has none of the model's %d Params: compare its names with those of nn.NamedParams", f.path, len(params))
	}
	return matched, nil
}
