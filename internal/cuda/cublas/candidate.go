package cublas

import (
	"errors"
	"slices"
	"unsafe"
)

// Constants of cublasLt.h.
const (
	preferWorkspace  = 1
	preferReductions = 3
	preferAlignmentA = 5
	preferAlignmentB = 6
	preferAlignmentC = 7
	preferAlignmentD = 8

	reduceInComputeType int32 = 2
	reduceAnyhow        int32 = 7

	configTile               = 1
	tile128x256, tile256x128 = 23, 24
)

// maxWorkspace is what NVIDIA advises for Hopper. A call borrows only what its algorithm needs.
const maxWorkspace = 32 << 20

// candidate is a cublasLtMatmulHeuristicResult_t.
type candidate struct {
	algorithm [8]uint64
	workspace int
	status    int32
	_         float32
	_         [4]int32
}

// hasLargeTiles reports whether a block's tile of the result is 128 × 256, either way round.
func (c *candidate) hasLargeTiles() bool {
	var tile uint32
	var written uintptr
	err := call(&getAlgorithm, uintptr(unsafe.Pointer(&c.algorithm)), configTile, uintptr(unsafe.Pointer(&tile)), unsafe.Sizeof(tile), uintptr(unsafe.Pointer(&written)))
	return err == nil && (tile == tile128x256 || tile == tile256x128)
}

// usefulWorkspace returns the most that an algorithm may ask for. A large one holds parts of
// sums, which gains nothing for a result that has tiles for several turns of the whole card.
func (h *Handle) usefulWorkspace(p *problem) int {
	const tile, turns, counters = 128 * 256, 4, 256 << 10
	if p.batch*p.c.rows*p.c.columns > turns*tile*h.ctx.Multiprocessors {
		return counters
	}
	return maxWorkspace
}

// candidates returns from 1 to limit algorithms, in the order in which the library ranks them.
//
// Most would hand out their tiles by a counter in the workspace, which must first be cleared. That stops the card for some microseconds
// between two kernels, and pays only where other streams take multiprocessors. With no workspace they share the tiles out beforehand.
func (h *Handle) candidates(p *plan, limit int) ([]candidate, error) {
	const counterBytes = 256
	counts := func(c candidate) bool { return c.workspace > 0 && c.workspace <= counterBytes }
	found, err := h.heuristic(p, limit, h.usefulWorkspace(&p.problem))
	if h.ctx.Rivals.Load() > 0 || !slices.ContainsFunc(found, counts) {
		return found, err
	}
	bare, _ := h.heuristic(p, limit, 0) // there may be none
	for i := range found {
		if slices.ContainsFunc(bare, func(c candidate) bool { return c.algorithm == found[i].algorithm }) {
			found[i].workspace = 0
		}
	}
	return found, nil
}

// heuristic asks the library for algorithms that need at most so much workspace.
func (h *Handle) heuristic(p *plan, limit, workspace int) ([]candidate, error) {
	var preference uintptr
	if err := call(&createPreference, uintptr(unsafe.Pointer(&preference))); err != nil {
		return nil, err
	}
	defer destroyPreference.Call(preference)
	reductions := reduceAnyhow
	if p.c.dtype.Size() < 4 {
		reductions = reduceInComputeType // the others keep partial sums in c's type
	}
	if err := errors.Join(
		set(&setPreference, preference, preferWorkspace, int64(workspace)),
		set(&setPreference, preference, preferReductions, reductions),
		set(&setPreference, preference, preferAlignmentA, int32(p.a.alignment)),
		set(&setPreference, preference, preferAlignmentB, int32(p.b.alignment)),
		set(&setPreference, preference, preferAlignmentC, int32(p.c.alignment)),
		set(&setPreference, preference, preferAlignmentD, int32(p.c.alignment)),
	); err != nil {
		return nil, err
	}
	var count int32
	found := make([]candidate, limit)
	if err := call(&getHeuristic, h.handle, p.operation, p.layouts[0], p.layouts[1], p.layouts[2], p.layouts[2],
		preference, uintptr(limit), uintptr(unsafe.Pointer(&found[0])), uintptr(unsafe.Pointer(&count))); err != nil {
		return nil, err
	}
	found = slices.DeleteFunc(found[:count], func(c candidate) bool { return c.status != 0 })
	if len(found) == 0 {
		return nil, ErrUnsupported
	}
	return found, nil
}
