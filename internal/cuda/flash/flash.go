// Package flash is a GPU's attention, written in the kernel language. It never stores more than a tile of scores.
//
// It makes only launches and uploads, so its tests run on the CPU as well.
package flash

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
)

// Queue is what an attention needs of a device.
type Queue struct {
	// Launch runs kernels one after the other.
	Launch  func([]*device.Launch) error
	Upload  func(dst device.Ptr, src []byte) error
	Scratch device.Allocator
	// TensorCores says that products of half types run on those.
	TensorCores bool
}

// Forward queues the forward pass. It borrows memory only for key lengths or the bounds of sequences.
func (q Queue) Forward(a *device.Attention) error {
	c := q.newCall(a, &a.Out)
	c.lists = listsOf(a, forwardPass)
	return q.run(c, 0, func(device.Ptr) { c.add(forwardPass, values, output) })
}

// Backward queues the backward pass, which also borrows three numbers for each query.
func (q Queue) Backward(a *device.Attention, g *device.AttentionGrads) error {
	c := q.newCall(a, &g.Out, &g.Q, &g.K, &g.V)
	c.views[outputGrad], c.views[queryGrad], c.views[biasGrad] = c.grouped(g.Out), c.grouped(g.Q), c.grouped(g.Bias)
	c.views[keyGrad], c.views[valueGrad] = g.K, g.V
	c.lists = listsOf(a, queryPass, keyPass)
	each := layout.RoundUp(a.LogSumExp.Len()*a.LogSumExp.DType.Size(), vectorBytes)
	return q.run(c, 3*each, func(workspace device.Ptr) {
		for i, o := range []operand{shifts, logSums, means} {
			c.views[o] = c.views[logSumExp]
			c.views[o].Base, c.views[o].Offset = workspace+device.Ptr(i*each), 0
		}
		c.add(statisticsPass, 0, 0)
		c.addsToBias = g.Bias.Base != 0
		c.add(queryPass, keys, queryGrad)
		if c.wide || a.K.Sizes[3]+a.V.Sizes[3] > maxColumns {
			c.add(keyPass, queries, keyGrad)
			c.add(valuePass, outputGrad, valueGrad)
		} else {
			c.add(keyValuePass, 0, 0)
		}
	})
}

const (
	vectorBytes = 16
	// maxColumns is how many columns of float32 sums a program's threads have registers for.
	maxColumns = 256
)

// call gathers the launches of a pass.
type call struct {
	form
	a        *device.Attention
	widest   int // the most columns in one tile
	views    [operandCount]device.View
	scalars  []ir.Number
	lists    []int      // the key lengths, or the pieces in the order for each kind of pass
	uploaded device.Ptr // where they are
	launches []*device.Launch
	err      error
}

func (q Queue) newCall(a *device.Attention, others ...*device.View) *call {
	c := &call{form: formOf(a), a: a, widest: maxColumns}
	// Factors that cannot be copied straight to the tensor cores pass through registers too.
	if !q.TensorCores || c.element.Size() != 2 || slices.ContainsFunc(append(others, &a.Q, &a.K, &a.V), misaligned) {
		c.widest = maxColumns * 2 / a.LogSumExp.DType.Size()
	}
	c.wide = max(a.K.Sizes[3], a.V.Sizes[3]) > c.widest
	c.scalars = numbersOf(a, c.form)
	c.views[queries], c.views[keys], c.views[values] = c.grouped(a.Q), a.K, a.V
	c.views[output], c.views[logSumExp] = c.grouped(a.Out), c.grouped(a.LogSumExp)
	c.views[mask], c.views[bias] = c.grouped(a.Mask), c.grouped(a.Bias)
	return c
}

// misaligned reports whether the rows of a matrix are anything but whole aligned vectors.
func misaligned(v *device.View) bool {
	elements := v.Strides[0] | v.Strides[1] | v.Strides[2] | v.Sizes[3]
	return (int(v.First())|elements*v.DType.Size())%vectorBytes != 0
}

// grouped splits the heads of a view into the groups that share keys, and their members.
func (c *call) grouped(v device.View) device.View {
	if v.Base != 0 {
		groups := c.a.K.Sizes[1]
		v.Layout = v.Unsqueeze(1)
		v.Sizes[1], v.Sizes[2] = groups, v.Sizes[2]/groups
		v.Strides[1] = v.Sizes[2] * v.Strides[2]
	}
	return v
}

// run lends plan a workspace of so many bytes, and queues the launches that it adds.
func (q Queue) run(c *call, bytes int, plan func(workspace device.Ptr)) error {
	lists := encode(c.lists)
	return arena.Borrow(q.Scratch, bytes+len(lists), func(workspace device.Ptr) error {
		if c.uploaded = workspace + device.Ptr(bytes); len(lists) > 0 {
			if err := q.Upload(c.uploaded, lists); err != nil {
				return err
			}
		}
		if plan(workspace); c.err != nil {
			return c.err
		}
		return q.Launch(c.launches)
	})
}

// add adds a pass that sums the rows of factor into result. If heads are wide, that takes a launch for each
// part of their columns. The last part may overlap the one before it, so that one kernel serves all.
func (c *call) add(p pass, factor, result operand) {
	c.pass = p
	if c.viewLists(); !c.wide || p == statisticsPass {
		c.addLaunch()
		return
	}
	last := func(o operand) int { return c.views[o].Rank - 1 }
	width := c.views[result].Sizes[last(result)]
	part := min(layout.RoundUp(layout.CeilDiv(width, layout.CeilDiv(width, c.widest)), vectorBytes), width)
	for end := part; end < width+part; end += part {
		for to, from := range map[operand]operand{factorColumns: factor, resultColumns: result} {
			c.views[to] = c.views[from]
			c.views[to].Layout = c.views[from].Slice(last(from), min(end, width)-part, min(end, width), 1)
		}
		c.addLaunch()
	}
}

func (c *call) addLaunch() {
	d := c.definition()
	c.addsToBias = false // only once
	l := &device.Launch{Args: make([]device.View, len(d.operands)), Scalars: c.scalars}
	types := make([]dtype.DType, len(d.operands))
	for i, o := range d.operands {
		l.Args[i], types[i] = c.views[o], c.views[o].DType
	}
	var err error
	if l.Program, err = d.handle.Specialize(types); err != nil {
		c.err = err
		return
	}
	l.Sizes = make([]int, len(l.Program.Dims))
	for i, t := range l.Program.Tensors {
		for axis, dim := range t.Dims {
			l.Sizes[dim] = l.Args[i].Sizes[axis]
		}
	}
	c.launches = append(c.launches, l)
}
