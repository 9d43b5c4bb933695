// Package npy reads and writes NumPy's .npy files, versions 1 to 3, as streams of bytes.
//
// A file's header is checked against the file's size before any data is read, so a caller may
// allocate what the header describes. Objects, and with them pickles, are refused.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/format"
)

// MaxHeader is the most bytes in a header. No array of numbers needs a tenth of it.
const MaxHeader = 1<<16 - 1

const (
	magic     = "\x93NUMPY"
	alignment = 64 // of the data
)

// A Header describes the array in a file.
type Header struct {
	DType     dtype.DType
	Shape     []int
	Fortran   bool // the first index varies fastest, not the last
	BigEndian bool // in the file; this package's callers always deal in little-endian bytes
}

// Strides returns the distance, in elements, between neighbours along each dimension.
func (h Header) Strides() []int {
	strides := make([]int, len(h.Shape))
	stride := 1
	for i := range h.Shape {
		dim := len(h.Shape) - 1 - i
		if h.Fortran {
			dim = i
		}
		strides[dim] = stride
		stride *= max(h.Shape[dim], 1)
	}
	return strides
}

// A storedType is an element type of NumPy's, with the one that holds its values in Slate.
type storedType struct {
	code  string
	size  int
	dtype dtype.DType
}

// The types that Slate has come before those that it widens.
var storedTypes = []storedType{
	{"f8", 8, dtype.Float64}, {"f4", 4, dtype.Float32}, {"f2", 2, dtype.Float16},
	{"i8", 8, dtype.Int64}, {"i4", 4, dtype.Int32}, {"u1", 1, dtype.Uint8}, {"b1", 1, dtype.Bool},
	{"i1", 1, dtype.Int32}, {"i2", 2, dtype.Int32}, {"u2", 2, dtype.Int32}, {"u4", 4, dtype.Int64},
}

// parseType reads a descr such as "<f4". A native order is little-endian, as all Slate's machines are.
func parseType(descr string) (stored storedType, bigEndian bool, err error) {
	code := descr
	if descr != "" && strings.Contains("<>|=", descr[:1]) {
		code = descr[1:]
	}
	for _, t := range storedTypes {
		if t.code == code {
			return t, descr[0] == '>', nil
		}
	}
	return stored, false, fmt.Errorf("the array has NumPy's type %.40q, which Slate lacks: convert it with astype to a float, int64 or bool", descr)
}

// readHeaderText reads up to the data.
func readHeaderText(r io.Reader) (string, error) {
	var start [len(magic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil || string(start[:len(magic)]) != magic {
		if string(start[:2]) == "PK" {
			return "", errors.New("this is a zip archive such as .npz, not a .npy file: unzip it")
		}
		return "", notNpy(err)
	}
	major, minor := start[len(magic)], start[len(magic)+1]
	if major < 1 || major > 3 || minor != 0 {
		return "", fmt.Errorf("the .npy version is %d.%d, and Slate reads 1.0, 2.0 and 3.0", major, minor)
	}
	var field [4]byte
	width := 4
	if major == 1 {
		width = 2
	}
	if _, err := io.ReadFull(r, field[:width]); err != nil {
		return "", truncated(err)
	}
	length := binary.LittleEndian.Uint32(field[:])
	if length > MaxHeader {
		return "", fmt.Errorf("the .npy header claims %d bytes, over the limit of %d", length, MaxHeader)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return "", truncated(err)
	}
	return string(text), nil
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func notNpy(err error) error {
	if err == nil || isEnd(err) {
		return errors.New("this is not a .npy file")
	}
	return err
}

func truncated(err error) error {
	if isEnd(err) {
		return fmt.Errorf("the .npy file is truncated: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// encode returns all that comes before the data, in version 1, which has room for any shape.
func (h Header) encode(stored storedType) []byte {
	order, fortran := "<", "False"
	if stored.size == 1 {
		order = "|"
	} else if h.BigEndian {
		order = ">"
	}
	if h.Fortran {
		fortran = "True"
	}
	shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(h.Shape), "[]"), " ", ", ")
	if len(h.Shape) == 1 {
		shape += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': %s, 'shape': (%s), }", order, stored.code, fortran, shape)
	const start = magic + "\x01\x00"
	text += strings.Repeat(" ", -(len(start)+2+len(text)+1)&(alignment-1)) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(text))), text...)
}

// Bytes returns the size of the array in DType.
func (h Header) Bytes() (int64, error) {
	count, err := format.Elements(h.Shape)
	return count * int64(h.DType.Size()), err
}
