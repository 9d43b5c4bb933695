package npy

import (
	"fmt"
	"io"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/format"
)

// chunkElements bounds the memory that a stream takes.
const chunkElements = 1 << 14

// An Array is a checked .npy file. Any number of goroutines may read it at once.
type Array struct {
	Header
	stored storedType
	count  int64
	source io.ReaderAt
	offset int64
}

// Parse reads and checks the header of a file of size bytes. As in NumPy, whatever follows
// the first array is left alone.
func Parse(r io.ReaderAt, size int64) (*Array, error) {
	file := io.NewSectionReader(r, 0, size)
	text, err := readHeaderText(file)
	if err != nil {
		return nil, err
	}
	a := &Array{source: r}
	if a.Header, a.stored, err = parseHeader(text); err != nil {
		return nil, err
	}
	if a.count, err = format.Elements(a.Shape); err != nil {
		return nil, err
	}
	if a.offset, err = file.Seek(0, io.SeekCurrent); err != nil {
		return nil, err
	}
	if need := a.count * int64(a.stored.size); need > size-a.offset {
		return nil, fmt.Errorf("the .npy file is truncated: shape %v takes %d bytes, and it has %d", a.Shape, need, size-a.offset)
	}
	return a, nil
}

// WriteTo streams the elements to w as little-endian DType, in the file's order, which
// [Header.Strides] describes. Each write is of whole elements.
func (a *Array) WriteTo(w io.Writer) (written int64, err error) {
	from, to := a.stored.size, a.DType.Size()
	data := io.NewSectionReader(a.source, a.offset, a.count*int64(from))
	buffer := make([]byte, min(a.count, chunkElements)*int64(to))
	for left := a.count; left > 0 && err == nil; left -= chunkElements {
		count := int(min(left, chunkElements))
		chunk := buffer[:count*to]
		if _, err := io.ReadFull(data, chunk[:count*from]); err != nil {
			return written, truncated(err)
		}
		if a.BigEndian {
			swapBytes(chunk[:count*from], from)
		}
		if a.DType == dtype.Bool {
			format.CleanBools(chunk)
		}
		if from != to {
			widen(chunk, from, to, a.stored.code[0] == 'i')
		}
		var n int
		n, err = w.Write(chunk)
		written += int64(n)
	}
	return written, err
}

// ReadRowMajor fills dst, of [Header.Bytes] bytes, with the elements as little-endian DType in
// row-major order, whichever order the file has.
func (a *Array) ReadRowMajor(dst []byte) error {
	size := a.DType.Size()
	if want := a.count * int64(size); int64(len(dst)) != want {
		return fmt.Errorf("%v%v takes %d bytes, not %d", a.DType, a.Shape, want, len(dst))
	}
	s := &scatterer{dst: dst, size: size}
	if a.Fortran && len(a.Shape) > 1 {
		s.shape, s.strides, s.index = a.Shape, Header{Shape: a.Shape}.Strides(), make([]int, len(a.Shape))
	}
	_, err := a.WriteTo(s)
	return err
}

// A scatterer stores elements that come in Fortran order at their row-major places.
// With no shape, they already come in order.
type scatterer struct {
	dst                   []byte
	size                  int
	shape, strides, index []int
	position              int // in elements
}

func (s *scatterer) Write(p []byte) (int, error) {
	if s.shape == nil {
		s.position += copy(s.dst[s.position*s.size:], p) / s.size
		return len(p), nil
	}
	for element := range slices.Chunk(p, s.size) {
		copy(s.dst[s.position*s.size:], element)
		for dim, stride := range s.strides {
			s.position += stride
			if s.index[dim]++; s.index[dim] < s.shape[dim] {
				break
			}
			s.position -= stride * s.shape[dim]
			s.index[dim] = 0
		}
	}
	return len(p), nil
}

func swapBytes(data []byte, size int) {
	for element := range slices.Chunk(data, size) {
		slices.Reverse(element)
	}
}

// widen extends the integers at the start of data to fill it. It goes backwards, so that none
// is overwritten before it is read.
func widen(data []byte, from, to int, signed bool) {
	for i := len(data)/to - 1; i >= 0; i-- {
		wide := data[i*to : (i+1)*to]
		copy(wide, data[i*from:(i+1)*from])
		var fill byte
		if signed && wide[from-1] >= 0x80 {
			fill = 0xff
		}
		for j := from; j < to; j++ {
			wide[j] = fill
		}
	}
}

// Write writes a .npy file. It reads the elements from data as little-endian h.DType, in the
// order that h.Fortran says.
func Write(w io.Writer, h Header, data io.Reader) error {
	i := slices.IndexFunc(storedTypes, func(t storedType) bool { return t.dtype == h.DType })
	if i < 0 {
		return fmt.Errorf("NumPy has no %v: convert it to float32", h.DType)
	}
	left, err := h.Bytes()
	if err != nil {
		return err
	}
	if _, err := w.Write(h.encode(storedTypes[i])); err != nil {
		return err
	}
	buffer := make([]byte, min(left, chunkElements*int64(h.DType.Size())))
	for ; left > 0; left -= int64(len(buffer)) {
		chunk := buffer[:min(left, int64(len(buffer)))]
		if _, err := io.ReadFull(data, chunk); err != nil {
			return fmt.Errorf("reading the elements of %v%v: %w", h.DType, h.Shape, err)
		}
		if h.BigEndian {
			swapBytes(chunk, h.DType.Size())
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
