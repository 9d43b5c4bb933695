package gemm

import (
	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// strip is how many contiguous rows of B are packed side by side, so that each is read in order.
const strip = 16

// part names what a task reads of an operand: by its first step of k, and its first row of A or column of B.
type part struct{ step, first int }

// packHeader says what a worker has packed. It fills the first cache line of the
// worker's pack buffer, whose rest has room for a block of B and two parts of A.
type packHeader struct {
	b part
	a [2]part
}

func lines(bytes int) int { return layout.RoundUp(bytes, cacheLine) }

// sliverBytes is the room for a packed sliver. The extra line keeps slivers from competing for one set of the cache.
func (j *job) sliverBytes() int { return lines(tile.Sliver*j.depth*j.Size) + cacheLine }

func (j *job) bytesOfA() int {
	switch j.readA {
	case asCopy:
		return lines(j.taskRows * j.depth * j.Size)
	case asSlivers:
		return layout.CeilDiv(j.taskRows, tile.Sliver) * j.sliverBytes()
	}
	return 0
}

func (j *job) bytesOfB() int {
	if !j.packB {
		return 0
	}
	return j.depth * layout.RoundUp(j.taskColumns, j.Panel) * j.Size
}

func (j *job) packBufferBytes() int {
	switch {
	case j.readA == asSlivers:
		return cacheLine + j.bytesOfB() + 2*j.bytesOfA()
	case j.readA == asCopy || j.packB:
		return cacheLine + j.bytesOfB() + j.bytesOfA()
	}
	return 0
}

// copyBytes is the room for a copy of C.
func (j *job) copyBytes() int { return j.m * j.n * j.Size }

func (j *job) workspaceBytes() int {
	if j.split {
		return j.workers*j.packBufferBytes() + (j.stageDepth/j.depth-1)*j.copyBytes()
	}
	return j.workers * j.packBufferBytes()
}

// packBufferOf returns the header of a worker's pack buffer, and its room for B.
func (j *job) packBufferOf(worker int) (*packHeader, device.Ptr) {
	first := j.workspace + device.Ptr(worker*j.packBufferBytes())
	return (*packHeader)(first.Host()), first + cacheLine
}

func (j *job) clearPackBuffers() {
	if j.packBufferBytes() == 0 {
		return
	}
	none := part{step: -1}
	for worker := range j.workers {
		header, _ := j.packBufferOf(worker)
		*header = packHeader{none, [2]part{none, none}}
	}
}

// copyOfC returns where the sums of a block after the first of its stage go, if the job is split.
func (j *job) copyOfC(block int) tile.Matrix {
	return j.Packed(j.workspace+device.Ptr(j.workers*j.packBufferBytes()+(block-1)*j.copyBytes()), j.n)
}

// setB points x at a block of B, which is first packed if it must be and the worker does not hold it.
func (j *job) setB(x *tile.Block, worker int, block part) {
	b := j.b.From(block.step, block.first)
	if !j.packB {
		x.SetB(b, j.Panel)
		return
	}
	header, room := j.packBufferOf(worker)
	panels := j.Packed(room, j.Panel)
	x.B, x.BStep, x.BPanel = room, panels.Row, x.K*panels.Row
	if header.b == block {
		return
	}
	header.b = block

	whole := tile.Run{Count: x.N / j.Panel, DstNext: x.BPanel, SrcNext: j.Panel * b.Column}
	rows := x.K
	if b.RowMajor() {
		rows = strip
	}
	for s := 0; s < x.K; s += rows {
		j.CopyRun(panels.From(s, 0), b.From(s, 0), min(rows, x.K-s), j.Panel, whole)
	}
	j.Copy(panels.From(whole.Count*x.K, 0), b.From(0, whole.Count*j.Panel), x.K, x.N%j.Panel)
}

// extent returns the rows and the depth of a part of A.
func (j *job) extent(a part) (rows, depth int) {
	return min(j.taskRows, j.m-a.first), min(j.depth, j.k-a.step)
}

// partOfA returns a part of A, where it lies or as the worker's copy. Only dots need that in another order.
func (j *job) partOfA(worker int, a part) tile.Matrix {
	src := j.a.From(a.first, a.step)
	if j.readA == inPlace {
		return src
	}
	header, room := j.packBufferOf(worker)
	room += device.Ptr(j.bytesOfB())
	rows, depth := j.extent(a)
	dst := j.Packed(room, j.depth)
	byColumns := !j.dots && !src.RowMajor()
	if byColumns {
		dst = j.Packed(room, j.taskRows).T()
	}
	switch {
	case header.a[0] == a:
	case byColumns:
		j.Copy(dst.T(), src.T(), depth, rows)
	default:
		j.Copy(dst, src, rows, depth)
	}
	header.a[0] = a
	return dst
}

// setSlivers points x at the slivers of a part of A, and has it pack those that the worker is likely to need next.
func (j *job) setSlivers(x *tile.Block, worker int, a, next part) {
	header, first := j.packBufferOf(worker)
	room := func(i int) device.Ptr { return first + device.Ptr(j.bytesOfB()+i*j.bytesOfA()) }
	own := 0
	if header.a[1] == a {
		own = 1
	}
	if header.a[own] != a {
		header.a[own] = a
		j.Pack(j.startPacking(room(own), a))
	}
	x.SetA(j.Packed(room(own), tile.Sliver).T())
	x.ASliver = j.sliverBytes()
	if other := 1 - own; next.step < j.k && next != a && next != header.a[other] {
		header.a[other], x.Next = next, j.startPacking(room(other), next)
	}
}

// startPacking copies the rows of a part of A that do not fill a sliver, and returns the copy that is left to make.
func (j *job) startPacking(room device.Ptr, a part) tile.Slivers {
	rows, depth := j.extent(a)
	src, whole := j.a.From(a.first, a.step), rows/tile.Sliver
	last := j.Packed(room+device.Ptr(whole*j.sliverBytes()), tile.Sliver)
	j.Copy(last, src.From(whole*tile.Sliver, 0).T(), depth, rows%tile.Sliver)
	if whole == 0 {
		return tile.Slivers{}
	}
	return tile.Slivers{Dst: room, Src: src.First, Count: whole, Steps: depth, DstSliver: j.sliverBytes(), SrcStep: src.Column}
}
