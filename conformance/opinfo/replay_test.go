package opinfo

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// own has the entries that Slate has an op for, and entries all that are replayed.
var (
	own     = joined(pointwise, shapes, indexing, reductions, creation, products, layers, windows, losses)
	entries = joined(own, composed, random)
)

func joined(tables ...map[string]entry) map[string]entry {
	all := map[string]entry{}
	for _, table := range tables {
		for name, e := range table {
			if _, twice := all[name]; twice {
				panic(name + " is mapped twice")
			}
			all[name] = e
		}
	}
	return all
}

// outcome is what became of one entry's samples on the CPU.
type outcome struct {
	matched, leftOut int
	differences      map[difference]bool
}

func TestSamples(t *testing.T) {
	testenv.Python(t)
	var db database
	var outcomes sync.Map
	var selected []string // by -run
	t.Cleanup(func() {
		all := map[string]outcome{}
		for name, o := range outcomes.Range {
			all[name.(string)] = o.(outcome)
		}
		if len(all) == len(entries) {
			checkManual(t, db.names, all)
		}
	})
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		t.Run(name, func(t *testing.T) {
			selected = append(selected, name)
			t.Parallel() // which waits for the samples
			if db.names == nil {
				t.SkipNow() // drawing them has failed the test
			}
			if !slices.Contains(db.names, name) {
				testenv.Missing(t, "this version of PyTorch has no such entry")
			}
			tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
				if o := replayAll(t, d, entries[name], db.samples[name]); d.IsCPU() {
					outcomes.Store(name, o)
				}
			})
		})
	}
	if selected != nil {
		db = draw(t, selected)
	}
}

func replayAll(t *testing.T, d tensor.Device, e entry, samples []*sample) outcome {
	const mostReported = 3
	o, failures := outcome{differences: map[difference]bool{}}, 0
	matched := map[string]int{}
	for _, s := range samples {
		if !d.IsCPU() && !*all && matched[s.DType] >= mostOnAGPU[s.DType] {
			continue
		}
		if s.Failure != "" {
			t.Errorf("PyTorch fails on its sample %d in %s: %s", s.Number, s.DType, s.Failure)
			continue
		}
		switch phrase, err := replay(d, e, s); {
		case phrase != "":
			o.differences[phrase] = true
			o.leftOut++
		case err == nil:
			o.matched++
			matched[s.DType]++
		case failures < mostReported:
			t.Errorf("sample %d in %s, %v %v: %v", s.Number, s.DType, s.Args, s.Kwargs, err)
			failures++
		}
	}
	if o.matched == 0 {
		t.Errorf("none of its %d samples matched", len(samples))
	}
	return o
}

func (v value) String() string {
	switch v.Kind {
	case "tensor":
		return fmt.Sprint(v.Text, v.Shape)
	case "list", "slice":
		return fmt.Sprint(v.Items)
	}
	return v.Text
}

func replay(d tensor.Device, e entry, of *sample) (phrase difference, err error) {
	defer func() {
		if r := recover(); r != nil {
			if phrase, _ = r.(difference); phrase == "" {
				err = fmt.Errorf("panic: %v", r)
			}
		}
	}()
	var scope *tensor.Scope
	err = tensor.Run(d, func(s *tensor.Scope) error {
		scope = s
		c := newCall(s, e, of)
		outputs := e.run(c)
		if len(c.unread) > 0 {
			return fmt.Errorf("the entry does not use %q", slices.Sorted(maps.Keys(c.unread)))
		}
		_, isRandom := random[of.Entry]
		if err := c.checkOutputs(outputs, !isRandom); err != nil || isRandom {
			return err
		}
		return c.checkGradients(outputs, len(of.Second) > 0)
	})
	if errors.Is(err, tensor.ErrDType) && !dtypeNamed(of.DType).IsFloat() {
		return "Integers and bools", nil
	}
	if err == nil && scope.Stats().InUseBytes != 0 {
		err = errors.New("memory is still in use after the scope")
	}
	return "", err
}

func (c *call) checkOutputs(outputs []T, values bool) error {
	if len(outputs) != len(c.Outputs) {
		return fmt.Errorf("%d results, want %d", len(outputs), len(c.Outputs))
	}
	for k, y := range outputs {
		if y.DType().String() != c.Types[k] {
			return fmt.Errorf("result %d is %s, want %s", k, y.DType(), c.Types[k])
		}
		if err := c.compare(y, c.Outputs[k]); err != nil && (values || !slices.Equal(y.Shape(), c.Outputs[k].Shape)) {
			return fmt.Errorf("result %d: %w", k, err)
		}
	}
	return nil
}

func (c *call) checkGradients(outputs []T, twice bool) error {
	if len(c.Gradients) == 0 {
		return nil
	}
	if _, err := c.differentiate("gradient", outputs, c.Gradients, choose(twice, []tensor.BackwardOption{tensor.RetainGraph()}, nil)...); err != nil || !twice {
		return err
	}
	first, err := c.differentiate("recorded gradient", outputs, c.Gradients, tensor.CreateGraph())
	// At zeros, PyTorch's second derivative of a norm is NaN.
	if err == nil && !slices.ContainsFunc(c.Second, func(v value) bool { return slices.ContainsFunc(v.floats(), math.IsNaN) }) {
		_, err = c.differentiate("second derivative", first, c.Second)
	}
	return err
}

// differentiate checks and returns the gradients of a weighted sum of outputs. One that is absent counts as zeros.
func (c *call) differentiate(what string, outputs []T, want []value, opts ...tensor.BackwardOption) (grads []T, err error) {
	total := tensor.Zeros(c.s, dtype.Float64)
	for k, y := range outputs {
		if y != nil && y.RequiresGrad() {
			weights := make([]float64, y.Numel())
			for i := range weights {
				weights[i] = (float64((i*7+k)%11) - 4.5) / 4
			}
			total = total.Add(y.To(dtype.Float64).Mul(tensor.FromSlice(c.s, weights).View(y.Shape()...)).Sum())
		}
	}
	if grads = make([]T, len(c.leaves)); total.RequiresGrad() {
		if grads, err = tensor.Grad(total, c.leaves, opts...); err != nil {
			return nil, fmt.Errorf("%s: %w", what, err)
		}
	}
	for i, g := range grads {
		expected := want[i]
		if g == nil {
			g = tensor.ZerosLike(c.leaves[i])
		}
		if expected.Kind != "tensor" {
			expected = value{Text: "float64", Shape: g.Shape(), Data: make([]byte, 8*g.Numel())}
		}
		if err := c.compare(g, expected); err != nil {
			return nil, fmt.Errorf("%s %d: %w", what, i, err)
		}
	}
	return grads, nil
}

var largestOf = map[dtype.DType]float64{dtype.Float64: math.MaxFloat64, dtype.Float32: math.MaxFloat32, dtype.BFloat16: math.MaxFloat32, dtype.Float16: 65504}

// compare holds integers to be equal, and float64 to nine digits. A shorter float may be off by a share of the largest element.
func (c *call) compare(got T, want value) error {
	if !slices.Equal(got.Shape(), want.Shape) {
		return fmt.Errorf("shape %v, want %v", got.Shape(), want.Shape)
	}
	if !got.DType().IsFloat() {
		if values := tensor.ToSlice[int64](got); !slices.Equal(values, want.integers()) {
			return fmt.Errorf("%v, want %v", values[:min(len(values), 24)], want.integers()[:min(len(values), 24)])
		}
		return nil
	}
	wanted, largest := want.floats(), 0.0
	tolerance := max(c.tolerance, tensortest.Tolerance(got.DType()), tensortest.Tolerance(dtypeNamed(c.DType)))
	for _, w := range wanted {
		if tolerance > 1e-9 && math.Abs(w) <= largestOf[got.DType()] {
			largest = max(largest, math.Abs(w))
		}
	}
	for i, v := range tensor.ToSlice[float64](got) {
		w := wanted[i]
		overflows := math.IsInf(v, 0) && math.Copysign(1, v)*w > largestOf[got.DType()]*(1-tolerance)
		near := !math.IsInf(w, 0) && math.Abs(v-w) <= tolerance*(1+max(math.Abs(w), largest))
		if v != w && !near && !overflows && (!math.IsNaN(v) || !math.IsNaN(w)) {
			return fmt.Errorf("element %d of %d is %v, want %v", i, len(wanted), v, w)
		}
	}
	return nil
}
