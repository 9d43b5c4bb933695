package attention

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// carver cuts matrices of sums from a workspace.
type carver struct {
	*tile.Routines
	next device.Ptr
}

func (c *carver) matrix(rows, columns int) tile.Matrix {
	m := c.Packed(c.next, columns)
	c.next += device.Ptr(layout.RoundUp(rows*m.Row, cacheLine))
	return m
}

// row returns room for a value for each query of a block.
func (c *carver) row() device.Ptr { return c.matrix(1, queryBlock).First }

// spare returns room to widen that many rows of h, which is none unless it has a half type.
func (c *carver) spare(h *heads, rows int) tile.Matrix {
	if h.DType == c.DType {
		rows = 0
	}
	return c.matrix(rows, h.width)
}

// withWorkspace calls carve once to measure the workspace and again to share it out, and then runs work.
func withWorkspace(r *tile.Routines, scratch device.Allocator, carve func(*carver), work func()) error {
	c := carver{Routines: r}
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
