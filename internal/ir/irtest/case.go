// Package irtest checks a device's kernels against the reference interpreter.
package irtest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
)

// Case is a launch together with the contents of its buffers.
type Case struct {
	// Launch has no Base in its views: Execute supplies that.
	Launch device.Launch
	args   []argument

	// What the interpreter gives, once Check has run it.
	want   [][]byte
	faults []device.Fault
}

// argument is the buffer behind a view, and how far a result in it may be from the interpreter's.
type argument struct {
	data               []byte
	sameAs             int // the argument whose buffer this one uses, which is usually itself
	absolute, relative float64
}

// Run checks the cases of Edges, and those of Random for the first n seeds, on d.
func Run(t *testing.T, d device.Device, n int) {
	t.Helper()
	cases := Edges()
	for seed := range n {
		cases = append(cases, Random(uint64(seed)))
	}
	checkAll(t, d, cases)
}

// RunTiled checks the cases of RandomTiled for the first n seeds on d.
func RunTiled(t *testing.T, d device.Device, n int) {
	t.Helper()
	var cases []*Case
	for seed := range n {
		cases = append(cases, RandomTiled(uint64(seed)))
	}
	checkAll(t, d, cases)
}

func checkAll(t *testing.T, d device.Device, cases []*Case) {
	t.Helper()
	failures := 0
	for _, c := range cases {
		if err := c.Check(d); err != nil {
			t.Errorf("%v\n%s", err, c)
			if failures++; failures == 3 {
				t.FailNow()
			}
		}
	}
}

// String describes the launch and lists its program.
func (c *Case) String() string {
	l := &c.Launch
	text := fmt.Sprintf("sizes of %q: %v; scalars: %v\n", l.Program.Dims, l.Sizes, l.Scalars)
	for i, view := range l.Args {
		text += fmt.Sprintf("%s: buffer %d, offset %d, strides %v\n", l.Program.Tensors[i].Name, c.args[i].sameAs, view.Offset, view.Strides[:view.Rank])
	}
	return text + l.Program.String()
}

func (c *Case) launchAt(bases []device.Ptr) *device.Launch {
	l := c.Launch
	l.ID, l.Args = 1, slices.Clone(l.Args)
	for i := range l.Args {
		l.Args[i].Base = bases[c.args[i].sameAs]
	}
	return &l
}

// Execute runs the case on d, and returns what each buffer then holds, and the fault if there was one.
func (c *Case) Execute(d device.Device) (buffers [][]byte, fault *device.Fault, err error) {
	q, err := d.Open(d)
	if err != nil {
		return nil, nil, err
	}
	defer q.Close()
	bases := make([]device.Ptr, len(c.args))
	for i, arg := range c.args {
		if bases[i], err = d.Alloc(len(arg.data)); err != nil {
			return nil, nil, err
		}
		defer d.Free(bases[i], len(arg.data))
		if err := q.Upload(bases[i], arg.data); err != nil {
			return nil, nil, err
		}
	}
	if err = q.Launch(c.launchAt(bases)); err == nil {
		err = q.Sync()
	}
	if err != nil && !errors.As(err, &fault) {
		return nil, nil, err
	}
	for i, arg := range c.args {
		buffers = append(buffers, make([]byte, len(arg.data)))
		if err := q.Download(buffers[i], bases[i]); err != nil {
			return nil, nil, err
		}
	}
	return buffers, fault, nil
}

// address returns where a buffer on the heap is. Its caller keeps the buffer alive.
func address(buffer []byte) device.Ptr { return device.Ptr(reflect.ValueOf(buffer).Pointer()) }

func (c *Case) interpret() (err error) {
	want, bases := make([][]byte, len(c.args)), make([]device.Ptr, len(c.args))
	for i, arg := range c.args {
		want[i] = bytes.Clone(arg.data)
		bases[i] = address(want[i])
	}
	if c.faults, err = interp.Faults(c.launchAt(bases)); err != nil {
		return fmt.Errorf("the interpreter refuses the case: %w", err)
	}
	c.want = want
	return nil
}

// Check runs the case on d, and the first time on the interpreter too, and describes the first difference.
func (c *Case) Check(d device.Device) error {
	if c.want == nil {
		if err := c.interpret(); err != nil {
			return err
		}
	}
	want, faults := c.want, c.faults
	got, fault, err := c.Execute(d)
	switch {
	case err != nil:
		return err
	case fault == nil && len(faults) > 0:
		return fmt.Errorf("no fault, want one such as %+v", faults[0])
	case fault != nil && !slices.Contains(faults, *fault):
		return fmt.Errorf("fault %+v, want one of %d such as %+v", *fault, len(faults), faults[:min(len(faults), 3)])
	}
	for i := range c.args {
		if err := c.compare(i, got[i], want[i]); err != nil {
			return fmt.Errorf("tensor %q: %w", c.Launch.Program.Tensors[i].Name, err)
		}
	}
	return nil
}

func (c *Case) compare(i int, got, want []byte) error {
	defer runtime.KeepAlive(got)
	defer runtime.KeepAlive(want)
	if bytes.Equal(got, want) {
		return nil
	}
	view, arg := &c.Launch.Args[i], &c.args[i]
	size, n := view.DType.Size(), 0
	got = bytes.Clone(got)
	for position := range view.Positions {
		if !c.Launch.Program.Tensors[i].Written() {
			break
		}
		g, w := got[position*size:][:size], want[position*size:][:size]
		x, y := interp.Decode(address(g), view.DType), interp.Decode(address(w), view.DType)
		if !view.DType.IsFloat() && !bytes.Equal(g, w) || !arg.near(x.Float, y.Float) {
			return fmt.Errorf("element %d in row-major order is %v, want %v within %.3g + %.3g of it", n, x, y, arg.absolute, arg.relative)
		}
		copy(g, w)
		n++
	}
	for at := range got {
		if got[at] != want[at] {
			return fmt.Errorf("byte %d, which the kernel does not write, has changed", at)
		}
	}
	return nil
}

func (a *argument) near(got, want float64) bool {
	if got == want || math.IsNaN(got) && math.IsNaN(want) {
		return true
	}
	return !math.IsInf(want, 0) && math.Abs(got-want) <= a.absolute+a.relative*math.Abs(want)
}

// epsilon returns the distance from 1 to the next value of a float type.
func epsilon(d dtype.DType) float64 {
	return map[dtype.DType]float64{dtype.Float64: 0x1p-52, dtype.Float32: 0x1p-23, dtype.BFloat16: 0x1p-7, dtype.Float16: 0x1p-10}[d]
}

// add appends an argument whose buffer has room around the view, and whose elements come from fill.
func (c *Case) add(view device.View, fill func(i int) ir.Number) {
	const margin = 80
	size := view.DType.Size()
	data := bytes.Repeat([]byte{0x5a}, (view.Offset+view.Span()+margin)*size)
	distinct, i := view.Unexpand(), 0
	for position := range distinct.Positions {
		interp.Encode(address(data[position*size:]), view.DType, fill(i))
		i++
	}
	c.Launch.Args = append(c.Launch.Args, view)
	c.args = append(c.args, argument{data: data, sameAs: len(c.args)})
}

// define builds the case's program. The definition adds an argument for each tensor that it declares.
func (c *Case) define(name string, definition func(*ir.Builder)) {
	p, err := ir.Build(name, definition)
	if err != nil {
		panic(err)
	}
	l := &c.Launch
	types := make([]dtype.DType, len(l.Args))
	l.Sizes = make([]int, len(p.Dims))
	for i, view := range l.Args {
		types[i] = view.DType
		for axis, dim := range p.Tensors[i].Dims {
			l.Sizes[dim] = view.Sizes[axis]
		}
	}
	if l.Program, err = p.Specialize(types, l.Scalars); err != nil {
		panic(err)
	}
}
