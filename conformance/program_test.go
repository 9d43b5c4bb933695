package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slate/slate/tensor"
)

// program is a case of programs.jsonl or ops.jsonl.
type program struct {
	Op             string // the one under test, if any
	Inputs         map[string]array
	Steps          []exact[step]
	Want           exact[outcome]
	StrictMustPass bool `json:"strict_must_pass"`
}

type outcome struct {
	Values   map[string]array
	Grads    map[string][]float64 // nil where no backward reached the leaf
	Versions map[string]int
	Error    string
	Step     *int
}

var refusals = map[string]error{"leaf": tensor.ErrLeaf, "overlap": tensor.ErrOverlap, "freed": tensor.ErrFreed, "shape": tensor.ErrShape}

func (p *program) validate() error {
	if _, known := ops[p.Op]; p.Op != "" && !known {
		return fmt.Errorf("unknown op %q", p.Op)
	}
	defined := slices.Collect(maps.Keys(p.Inputs))
	for i := range p.Steps {
		st := &p.Steps[i].value
		if err := st.validate(defined); err != nil {
			return fmt.Errorf("step %d: %w", i, err)
		}
		defined = append(defined, st.Out...)
	}
	want := &p.Want.value
	wanted := slices.AppendSeq(slices.AppendSeq(slices.Collect(maps.Keys(want.Values)), maps.Keys(want.Grads)), maps.Keys(want.Versions))
	for _, name := range wanted {
		if !slices.Contains(defined, name) {
			return fmt.Errorf("want names %q, which nothing defines", name)
		}
	}
	for name := range want.Grads {
		if !p.Inputs[name].RequiresGrad && want.Grads[name] != nil {
			return fmt.Errorf("want has a gradient for %q, which is not a leaf", name)
		}
	}
	switch refused := want.Error != "" || want.Step != nil; {
	case !refused && len(wanted) == 0:
		return errors.New("want lists nothing to check")
	case refused && refusals[want.Error] == nil:
		return fmt.Errorf("unknown kind of error %q", want.Error)
	case refused && (want.Step == nil || *want.Step != len(p.Steps)-1 || len(p.Steps) == 0):
		return errors.New("the step to be refused must be the last")
	}
	return nil
}

// execution is one run of a program.
type execution struct {
	*program
	mode
	scope   *tensor.Scope
	tensors map[string]*tensor.Tensor // the handles that are open
}

func (p *program) run(s *tensor.Scope, m mode) error {
	e := &execution{p, m, s, map[string]*tensor.Tensor{}}
	for name, input := range p.Inputs {
		d, err := input.dtype(m)
		if err != nil {
			return fmt.Errorf("input %s: %w", name, err)
		}
		if e.tensors[name] = upload(s, d, input.Data, input.Shape); input.RequiresGrad {
			e.tensors[name].RequireGrad()
		}
	}
	for i := range p.Steps {
		err := e.step(i)
		if _, modified := errors.AsType[*tensor.ModifiedError](err); modified && m.way == strict && !p.StrictMustPass {
			return nil
		}
		if err != nil {
			return fmt.Errorf("step %d (%s): %w", i, p.Steps[i].value.Op, err)
		}
	}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(e.tensors)) {
		failures = append(failures, e.checkValue(name), e.checkGrad(name))
	}
	return errors.Join(failures...)
}

func (e *execution) step(i int) error {
	if e.way == releasing {
		if err := e.releaseBefore(i); err != nil {
			return err
		}
	}
	st, want := &e.Steps[i].value, &e.Want.value
	if want.Step == nil || *want.Step != i {
		return e.apply(st)
	}
	before, values := e.snapshot(), e.values()
	switch err := e.apply(st); {
	case err == nil:
		return fmt.Errorf("it ran, but must be refused as %q", want.Error)
	case !errors.Is(err, refusals[want.Error]):
		return fmt.Errorf("it must be refused as %q, not by: %w", want.Error, err)
	}
	if after := e.snapshot(); after != before {
		return fmt.Errorf("the refusal changed\n%s into\n%s", before, after)
	}
	var failures []error
	for name, value := range values {
		failures = append(failures, value.check("after the refusal, "+name, e.tensors[name], e.mode))
	}
	return errors.Join(failures...)
}

// apply runs a step in a frame of its own, as a layer would, and names its results.
func (e *execution) apply(st *step) (err error) {
	defer func() {
		// Do would release the results, so it is used only to turn the library's panics into errors.
		if r := recover(); r != nil {
			err = e.scope.Do(func() error { panic(r) })
		}
	}()
	in := make(operands, len(st.In))
	for i, name := range st.In {
		in[i] = e.tensors[name]
	}
	if st.Op == "backward" {
		return e.scope.Do(func() error { return backward(st, in[0]) })
	}
	out := e.scope.NestAll(func() []*tensor.Tensor { return ops[st.Op].run(st, in) })
	if len(out) != len(st.Out) {
		return fmt.Errorf("it gave %d results for the names %q", len(out), st.Out)
	}
	for i, name := range st.Out {
		e.tensors[name] = out[i]
	}
	return nil
}

func backward(st *step, root *tensor.Tensor) error {
	seed := upload(root.Scope(), root.DType(), st.Seed, root.Shape())
	before, opts := tensor.ToSlice[float64](seed), []tensor.BackwardOption{tensor.Seed(seed)}
	if st.Retain {
		opts = append(opts, tensor.RetainGraph())
	}
	err := root.Backward(opts...)
	if after := tensor.ToSlice[float64](seed); !slices.Equal(after, before) || seed.Version() != 0 {
		return fmt.Errorf("it changed its seed from %v to %v", before, after)
	}
	return err
}

// releaseBefore releases each tensor that no step from i on uses, except for the leaves, which hold the
// gradients. It checks the tensor's value first, unless a later write through another view may yet change that.
func (e *execution) releaseBefore(i int) error {
	var used []string
	writesFollow := false
	for _, st := range e.Steps[i:] {
		used, writesFollow = append(used, st.value.In...), writesFollow || strings.HasSuffix(st.value.Op, "_")
	}
	for _, name := range slices.Sorted(maps.Keys(e.tensors)) {
		if e.Inputs[name].RequiresGrad || slices.Contains(used, name) {
			continue
		}
		t := e.tensors[name]
		seen := slices.ContainsFunc(used, func(other string) bool { return e.tensors[other] != nil && e.tensors[other].SharesStorage(t) })
		if !seen || !writesFollow {
			if err := e.checkValue(name); err != nil {
				return err
			}
		}
		t.Release()
		delete(e.tensors, name)
	}
	return nil
}

func (e *execution) checkValue(name string) error {
	t, want := e.tensors[name], &e.Want.value
	if version, ok := want.Versions[name]; ok && t.Version() != version {
		return fmt.Errorf("the version of %s is %d, want %d", name, t.Version(), version)
	}
	if value, ok := want.Values[name]; ok {
		return value.check("the value of "+name, t, e.mode)
	}
	return nil
}

func (e *execution) checkGrad(name string) error {
	want, ok := e.Want.value.Grads[name]
	if !ok {
		return nil
	}
	t := e.tensors[name]
	if want != nil {
		return array{Shape: t.Shape(), Data: want}.check("the gradient of "+name, t.Grad(), e.mode)
	}
	if got := t.Grad(); got != nil {
		return fmt.Errorf("the gradient of %s is %v, want none", name, got)
	}
	return nil
}

// snapshot describes all that a refused step must leave as it was.
func (e *execution) snapshot() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(e.tensors)) {
		t := e.tensors[name]
		fmt.Fprintf(&text, "%s, version %d\n", name, t.Version())
		if e.repeatable(t) {
			fmt.Fprintf(&text, "%+.17g\n", t)
		}
		if e.Inputs[name].RequiresGrad {
			fmt.Fprintf(&text, "its gradient, %+.17g\n", t.Grad())
		}
	}
	return text.String()
}

// repeatable reports whether a value reads the same to the bit every time. A GPU that recomputes a sum may add in another order.
func (e *execution) repeatable(t *tensor.Tensor) bool {
	return e.way != deferred || e.scope.Device() == tensor.CPU() || t.DType() != e.float
}

// values returns those that snapshot leaves out, to be compared within a tolerance.
func (e *execution) values() map[string]array {
	values := map[string]array{}
	for name, t := range e.tensors {
		if !e.repeatable(t) {
			values[name] = array{Shape: t.Shape(), Data: tensor.ToSlice[float64](t)}
		}
	}
	return values
}
