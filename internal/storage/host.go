package storage

import (
	"unsafe"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/plan"
)

// Bytes returns the memory of a slice.
func Bytes[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

// Values returns aligned bytes as a slice of T.
func Values[T any](data []byte) []T {
	var one T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(one)))
}

func hostBytes(v *device.View) []byte {
	bytes := v.SpanBytes()
	if bytes == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(v.First().Host()), bytes)
}

// Upload writes data, which has the bytes of its elements, to a contiguous view.
func (s *Session) Upload(v View, data []byte) error {
	upload := func(q device.Queue, views []device.View) error {
		if len(data) == 0 {
			return nil
		}
		return q.Upload(views[0].First(), data)
	}
	if err := s.gate(&plan.Work{Routine: upload, Once: true}, []Operand{{View: v, Writes: true}}); err != nil {
		return err
	}
	if st := v.Storage; st.dtype.IsInt() && !s.device.OnHost() && len(data) == st.Bytes() {
		st.values = noteRange(st.dtype, data)
	}
	return nil
}

// Download reads the whole span of a view into data, once all earlier work is done.
func (s *Session) Download(data []byte, v View) error {
	if err := v.Storage.readable(plan.Read); err != nil || len(data) == 0 {
		return err
	}
	first := v.Storage.block().address(false) + device.Ptr(v.Layout.Offset*v.Storage.dtype.Size())
	return s.synced(s.queue.Download(data, first))
}

// readable puts the values in memory, unless they come from a failed launch.
func (st *Storage) readable(why plan.Reason) error {
	if err := st.session.planner.Force(&st.variable, why); err != nil {
		return err
	}
	return st.valid()
}

// peek lends read the bytes of a view's whole span.
func (s *Session) peek(v View, read func(data []byte) error) error {
	st := v.Storage
	if !s.device.OnHost() {
		data := alignedBytes(v.Layout.Span() * st.dtype.Size())
		if err := s.Download(data, v); err != nil {
			return err
		}
		return read(data)
	}
	if err := st.readable(plan.Immediate); err != nil {
		return err
	}
	return read(hostBytes(&device.View{Base: st.block().address(false), DType: st.dtype, Layout: *v.Layout}))
}

func alignedBytes(n int) []byte { return Bytes(make([]int64, (n+7)/8))[:n] }

// Borrow lends Go code the bytes of a contiguous view, to read and write, as one write through the
// gate. On the host they are the memory itself. If edit panics, the write still counts.
func (s *Session) Borrow(v View, edit func(data []byte)) error {
	var staged []byte
	if !s.device.OnHost() {
		staged = alignedBytes(v.Layout.Len() * v.Storage.dtype.Size())
		if err := s.Download(staged, v); err != nil {
			return err
		}
		edit(staged)
		return s.Upload(v, staged)
	}
	if err := s.Flush(plan.Read); err != nil {
		return err
	}
	// The gate runs first, with nothing to do, so that its books are straight whatever edit does.
	lend := func(_ device.Queue, views []device.View) error {
		staged = hostBytes(&views[0])
		return nil
	}
	err := s.gate(&plan.Work{Routine: lend, Once: true}, []Operand{{v, true, true}})
	if err == nil {
		edit(staged)
	}
	return err
}
