package tensor

import (
	"slices"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/storage"
)

// Element is a Go type that matches a dtype. The half types have none: convert with [Tensor.To].
type Element interface {
	float64 | float32 | int64 | int32 | int | uint8 | bool
}

func dtypeOf[T Element]() dtype.DType {
	var zero T
	switch any(zero).(type) {
	case float64:
		return dtype.Float64
	case float32:
		return dtype.Float32
	case int32:
		return dtype.Int32
	case uint8:
		return dtype.Uint8
	case bool:
		return dtype.Bool
	}
	return dtype.Int64
}

// FromSlice returns a tensor with a copy of values, in row-major order. With no shape it is a
// vector; for a tensor with no dimensions, see [Scalar]. One size may be -1.
func FromSlice[T Element](s *Scope, values []T, shape ...int) *Tensor {
	c := s.begin("FromSlice")
	defer c.end()
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	return c.upload(dtypeOf[T](), storage.Bytes(values), c.resolve(shape, len(values)))
}

// FromRows returns a matrix with a copy of rows, which must all have one length.
func FromRows[T Element](s *Scope, rows [][]T) *Tensor {
	c := s.begin("FromRows")
	defer c.end()
	columns := 0
	for i, row := range rows {
		if columns = len(rows[0]); len(row) != columns {
			c.fail(ErrShape, "row %d has %d elements, but row 0 has %d", i, len(row), columns)
		}
	}
	c.mustFitHost(len(rows), c.withDeviceCopy(columns*dtypeOf[T]().Size())) // the rows may all be one slice
	return c.upload(dtypeOf[T](), storage.Bytes(slices.Concat(rows...)), []int{len(rows), columns})
}

// Scalar returns a tensor with no dimensions.
func Scalar[T Element](s *Scope, value T) *Tensor {
	c := s.begin("Scalar")
	defer c.end()
	return c.upload(dtypeOf[T](), storage.Bytes([]T{value}), nil)
}

func (c call) upload(d dtype.DType, data []byte, shape []int) *Tensor {
	t := c.empty(d, shape...)
	c.must(c.mem.Upload(t.view(), data))
	return c.lift(t.fresh(), c.depth)
}

// mustFitHost refuses count items of size bytes on the Go heap if the machine has no room for them, since
// an allocation that fails there ends the process. A broadcast or empty tensor can be of any size at no cost.
func (s *Scope) mustFitHost(count, size int) {
	const small = 1 << 20 // spared the pool's lock
	bytes := int64(min(float64(count)*float64(size), 1<<62))
	if bytes < small {
		return
	}
	if u := cpu.Usage(); bytes > u.Capacity-u.InUse {
		s.must(&device.MemoryError{Requested: bytes, InUse: u.InUse, Capacity: u.Capacity})
	}
}

// withDeviceCopy returns the host's memory that bytes take when the device holds them too.
func (s *Scope) withDeviceCopy(bytes int) int {
	if s.device.IsCPU() {
		return 2 * bytes
	}
	return bytes
}

// ToSlice returns the elements of t in row-major order, converted to T. It waits for the device.
func ToSlice[T Element](t *Tensor) []T {
	c := begin("ToSlice", t)
	defer c.end()
	size := dtypeOf[T]().Size()
	if t.dtype != dtypeOf[T]() || !t.l.Contiguous() {
		size = c.withDeviceCopy(size)
	}
	c.mustFitHost(t.l.Len(), size)
	source := c.packedAs(t, dtypeOf[T]())
	values := make([]T, t.l.Len())
	c.must(c.mem.Download(storage.Bytes(values), source.view()))
	return values
}

func (bridged) ReadLater(t *Tensor) (read func() []int64) {
	c := begin("ToSlice", t)
	defer c.end()
	download, err := c.mem.DownloadLater(t.view())
	c.must(err)
	return func() []int64 {
		c := begin("ToSlice", t)
		defer c.end()
		values := make([]int64, t.l.Len())
		c.must(download(storage.Bytes(values)))
		return values
	}
}

func (bridged) Stamp(s *Scope) (ended func() (time.Time, error), err error) { return s.mem.Stamp() }

// ToRows is [ToSlice] for a matrix, with a slice for each row.
func ToRows[T Element](t *Tensor) [][]T {
	c := begin("ToRows", t)
	defer c.end()
	if t.l.Rank != 2 {
		c.fail(ErrShape, "it needs a matrix: Reshape the tensor, or use ToSlice")
	}
	const sliceHeader = 24
	columns := t.l.Sizes[1]
	c.mustFitHost(t.l.Sizes[0], sliceHeader+columns*dtypeOf[T]().Size())
	values := ToSlice[T](t)
	rows := make([][]T, t.l.Sizes[0])
	for i := range rows {
		rows[i] = slices.Clip(values[i*columns : (i+1)*columns])
	}
	return rows
}

// Item returns the only element of t, converted to T. It waits for the device.
func Item[T Element](t *Tensor) T {
	c := begin("Item", t)
	defer c.end()
	if t.l.Len() != 1 {
		c.fail(ErrShape, "it needs exactly one element: reduce the tensor first, or use ToSlice")
	}
	return ToSlice[T](t)[0]
}

// Borrow lends edit the elements of t, in row-major order, to read and write. It counts as one
// write, under the rules for a kernel: t must not track a gradient. T must match t's dtype.
// On the CPU, the slice of a contiguous tensor is its own memory, and must not be kept:
// a later write to it goes around the gate, and can make a gradient silently wrong.
func Borrow[T Element](t *Tensor, edit func(values []T)) {
	refuseNil("Borrow", "the function that edits", edit == nil)
	c := begin("Borrow", t)
	defer c.end()
	if want := dtypeOf[T](); want != t.dtype {
		c.fail(ErrDType, "the slice's elements are %s: borrow it with its own type, or convert it with To", want)
	}
	c.borrow(t, func(data []byte) { edit(storage.Values[T](data)) })
}

func (c call) borrow(t *Tensor, edit func(data []byte)) {
	c.mustBeUntracked(t)
	c.mustBeWritable(t)
	dest := t.raw(t.l, writable) // keeps the memory alive, whatever edit releases
	packed := c.packedAs(dest, t.dtype)
	c.must(c.mem.Borrow(packed.view(), func(data []byte) {
		// The slice is a way around the gate for as long as it is lent, so no op may use an older handle.
		defer c.setFence(c.setFence(c.depth + 1))
		defer c.unwind(c.push())
		c.callback(func() { edit(data) })
	}))
	if packed != dest {
		dest.assign(packed)
	}
}

func (s *Scope) setFence(depth int) (before int) {
	before, s.fence = s.fence, depth
	return before
}

// resolve returns shape with its -1, if any, replaced by the size that makes length elements.
func (s *Scope) resolve(shape []int, length int) []int {
	resolved := slices.Clone(shape)
	free := slices.Index(resolved, -1)
	if free >= 0 {
		resolved[free] = 1
	}
	if slices.Contains(resolved, -1) {
		s.fail(ErrShape, "only one size may be -1")
	}
	known := s.rowMajor(resolved...).Len()
	switch {
	case free < 0 && known == length:
	case free >= 0 && known > 0 && length%known == 0:
		resolved[free] = length / known
	default:
		s.fail(ErrShape, "shape %v does not fit %d elements", slices.Clone(shape), length)
	}
	return resolved
}
