package npy

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/format/npy"
	"github.com/slate/slate/tensor"
)

// ReadFile is Read of the file at path.
func ReadFile(s *tensor.Scope, path string) (*tensor.Tensor, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // it was only read
	t, err := Read(s, f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Read returns a new tensor with the array in r, which has size bytes.
func Read(s *tensor.Scope, r io.ReaderAt, size int64) (t *tensor.Tensor, err error) {
	if r == nil {
		return nil, tensor.NewError(tensor.ErrArgument, "Read", "the reader is nil")
	}
	array, err := npy.Parse(r, size)
	if err != nil {
		return nil, err
	}
	defer bridge.Catch(&err)
	t = tensor.Empty(s, array.DType, array.Shape...)
	err = s.Do(func() error {
		data, sink := io.Pipe()
		defer alongside(data, func() {
			_, err := array.WriteTo(sink)
			sink.CloseWithError(err)
		})()
		return inOrder(t, array.Header).ReadFull(data)
	})
	if err != nil {
		t.Release()
		return nil, err
	}
	return t, nil
}

// Option changes how a file is written.
type Option func(*options)

type options struct{ fortran, bigEndian bool }

// FortranOrder makes the first index vary fastest in the file, in place of the last.
func FortranOrder() Option { return func(o *options) { o.fortran = true } }

// BigEndian writes the most significant byte of each element first.
func BigEndian() Option { return func(o *options) { o.bigEndian = true } }

// WriteFile is Write to a new file, which takes the place of path only once it is whole.
func WriteFile(path string, t *tensor.Tensor, opts ...Option) error {
	return files.Write(path, func(w io.Writer) error { return Write(w, t, opts...) })
}

// Write writes t, which may have any strides, to w.
func Write(w io.Writer, t *tensor.Tensor, opts ...Option) (err error) {
	if w == nil {
		return tensor.NewError(tensor.ErrArgument, "Write", "the writer is nil")
	}
	var set options
	for _, apply := range opts {
		if apply == nil {
			return tensor.NewError(tensor.ErrArgument, "Write", "an option is nil")
		}
		apply(&set)
	}
	defer bridge.Catch(&err)
	header := npy.Header{DType: t.DType(), Shape: t.Shape(), Fortran: set.fortran, BigEndian: set.bigEndian}
	var writeErr error
	err = t.Scope().Do(func() error {
		data, sink := io.Pipe()
		defer alongside(sink, func() {
			if writeErr = npy.Write(w, header, data); writeErr == nil {
				_, _ = io.Copy(io.Discard, data) // even a write of no elements waits for a reader
			}
			_ = data.Close()
		})()
		_, err := inOrder(t, header).WriteTo(sink)
		return err
	})
	if err == nil || errors.Is(err, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// alongside runs the file's end of a pipe, since the tensor's end must stay on its scope's goroutine.
// The function that it returns closes the tensor's end, and waits for the other.
func alongside(tensorEnd io.Closer, fileEnd func()) (finish func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		fileEnd()
	}()
	return func() {
		_ = tensorEnd.Close() // a pipe always closes
		<-done
	}
}

// inOrder returns a view of t whose row-major order is the order of the file.
func inOrder(t *tensor.Tensor, h npy.Header) *tensor.Tensor {
	if !h.Fortran {
		return t
	}
	dims := make([]int, t.Dim())
	for i := range dims {
		dims[i] = len(dims) - 1 - i
	}
	return t.Permute(dims...)
}
