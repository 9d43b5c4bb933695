package attention

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// bumpAllocator cuts matrices of sums from a workspace.
type bumpAllocator struct {
	*tile.Routines
	next device.Ptr
}

func (c *bumpAllocator) matrix(rows, columns int) tile.Matrix {
	m := c.Packed(c.next, columns)
	c.next += device.Ptr(layout.RoundUp(rows*m.Row, cacheLine))
	return m
}

// row returns room for a value for each query of a block.
func (c *bumpAllocator) row() device.Ptr { return c.matrix(1, queryBlock).First }

// spare returns room to widen that many rows of h, which is none unless it has a half type.
func (c *bumpAllocator) spare(h *heads, rows int) tile.Matrix {
	return c.matrixIf(h.DType != c.DType, rows, h.width)
}

// matrixIf takes no room for a matrix that is not needed.
func (c *bumpAllocator) matrixIf(needed bool, rows, columns int) tile.Matrix {
	if !needed {
		rows = 0
	}
	return c.matrix(rows, columns)
}

// withWorkspace calls carve once to measure the workspace and again to share it out, and then runs work.
func withWorkspace(r *tile.Routines, scratch device.Allocator, carve func(*bumpAllocator), work func()) error {
	c := bumpAllocator{Routines: r}
	carve(&c)
	bytes := int(c.next)
	workspace, err := scratch.Alloc(bytes)
	if err != nil {
		return err
	}
	defer scratch.Free(workspace, bytes)
	c.next = workspace
	carve(&c)
	work()
	return nil
}
