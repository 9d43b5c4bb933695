// Package flash is a GPU's attention, written in the kernel language. It never stores more than a tile of scores.
//
// It makes only launches and uploads, so its tests run on the CPU as well.
package flash

import (
	"math/bits"

	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Device is what attention needs of a GPU. All its work is in one order.
type Device interface {
	// Launch runs kernels one after the other, and keeps nothing of them.
	Launch([]*device.Launch) error
	Upload(dst device.Ptr, src []byte) error
	// Replace returns memory that no scope counts, and frees what it returned before, unless old is 0.
	Replace(old device.Ptr, bytes int) (device.Ptr, error)
}

// Kernels queues attention on one device. It is safe for concurrent use.
type Kernels struct {
	Device          Device
	TensorCores     bool // products of half types run on those
	Multiprocessors int

	lists lists
}

const (
	// Up to this many queries, a program for each beats a tile of queries that is almost empty.
	fewQueries = 8
	maxParts   = 64
)

// Forward queues the forward pass. A few queries would leave most of the card idle, so their
// keys are cut into parts, and it borrows memory for what each part gives.
func (k *Kernels) Forward(a *device.Attention, scratch device.Allocator) error {
	c := k.newCall(a, &a.Out)
	defer c.release()
	batch, heads, queries := a.Q.Sizes[0], a.Q.Sizes[1], a.Q.Sizes[2]
	if queries > fewQueries || c.packed {
		return k.run(c, func() { c.add(forwardPass, values, output) })
	}
	parts := min(max(2*k.Multiprocessors/(batch*a.K.Sizes[1]*queries), 1), maxParts)
	parts = 1 << (bits.Len(uint(parts)) - 1)
	c.scalars.partLength.Int = int64(partLength(a, parts))
	each, sums := layout.RowMajor(batch, heads, queries, parts), layout.RowMajor(batch, heads, queries, parts, a.V.Sizes[3])
	return k.borrowing(c, scratch, []temporary{{partPeaks, each}, {partTotals, each}, {partSums, sums}}, func() {
		c.add(partPass, values, partSums)
		c.addWhole(mergePass)
	})
}

// partLength returns the keys in each of so many parts of those that a query sees.
func partLength(a *device.Attention, parts int) int {
	const tile = 64
	seen := a.K.Sizes[2]
	if a.Window > 0 {
		seen = min(seen, a.Window+a.Q.Sizes[2]) // no key is further ahead than there are queries
	}
	return layout.RoundUp(layout.CeilDiv(seen, parts), tile)
}

// Backward queues the backward pass, which borrows three numbers for each query.
func (k *Kernels) Backward(a *device.Attention, g *device.AttentionGrads, scratch device.Allocator) error {
	c := k.newCall(a, &g.Out, &g.Q, &g.K, &g.V)
	defer c.release()
	c.views[outputGrad], c.views[queryGrad], c.views[biasGrad] = c.grouped(g.Out), c.grouped(g.Q), c.grouped(g.Bias)
	c.views[keyGrad], c.views[valueGrad] = g.K, g.V
	each := layout.RowMajor(a.LogSumExp.Shape()...)
	return k.borrowing(c, scratch, []temporary{{shifts, each}, {logSums, each}, {means, each}}, func() {
		c.addsToBias = g.Bias.Base != 0
		c.add(queryPass, keys, queryGrad)
		if c.wide || a.K.Sizes[3]+a.V.Sizes[3] > maxColumns {
			c.add(keyPass, queries, keyGrad)
			c.add(valuePass, outputGrad, valueGrad)
		} else {
			c.addWhole(keyValuePass)
		}
	})
}

// temporary is an operand of the sums' type that lasts for one call.
type temporary struct {
	operand
	layout layout.Layout
}

// borrowing is run with memory for some temporaries.
func (k *Kernels) borrowing(c *call, scratch device.Allocator, temporaries []temporary, plan func()) error {
	sum, total := c.a.LogSumExp.DType, 0
	bytes := func(t *temporary) int { return layout.RoundUp(t.layout.Len()*sum.Size(), vectorBytes) }
	for i := range temporaries {
		total += bytes(&temporaries[i])
	}
	return arena.Borrow(scratch, total, func(at device.Ptr) error {
		for i := range temporaries {
			t := &temporaries[i]
			c.views[t.operand] = c.grouped(device.View{Base: at, DType: sum, Layout: t.layout})
			at += device.Ptr(bytes(t))
		}
		return k.run(c, plan)
	})
}

// run queues the launches that plan adds to a call.
func (k *Kernels) run(c *call, plan func()) (err error) {
	if c.padded || c.packed {
		k.lists.mu.Lock()
		defer k.lists.mu.Unlock()
		if c.list, err = k.lists.find(c.a, k.Device); err != nil {
			return err
		}
	}
	if plan(); c.err != nil {
		return c.err
	}
	return k.Device.Launch(c.launches)
}
