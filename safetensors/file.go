package safetensors

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	format "github.com/slate/slate/internal/format/safetensors"
	"github.com/slate/slate/tensor"
)

// File is an open safetensors file, or all the shards of one model. Many goroutines may read it at once.
type File struct {
	path string
	file *format.File
}

// Open opens and checks a file, or the weights in a folder that transformers saved:
// model.safetensors, or the shards that model.safetensors.index.json lists.
func Open(path string) (*File, error) {
	open := format.Open
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		open = format.OpenDir
	}
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	return &File{path, file}, nil
}

// Close closes the file. Tensors that were read from it stay valid.
func (f *File) Close() error { return f.file.Close() }

// Names returns the names of the tensors, in the order of their data.
func (f *File) Names() []string {
	names := make([]string, len(f.file.Entries))
	for i, entry := range f.file.Entries {
		names[i] = entry.Name
	}
	return names
}

// Metadata returns the text that the writer put in the header.
func (f *File) Metadata() map[string]string { return maps.Clone(f.file.Metadata) }

// Info returns the type and shape of a tensor. It is an error if there is none of that name, or Slate lacks its type.
func (f *File) Info(name string) (dtype.DType, []int, error) {
	entry, ok := f.file.Lookup(name)
	switch {
	case !ok:
		return 0, nil, fmt.Errorf("%s has no tensor %q", f.path, name)
	case entry.DType == 0:
		return 0, nil, fmt.Errorf("%s: tensor %q has type %s, which Slate lacks: convert it to float32 or bfloat16", f.path, name, entry.Stored)
	}
	return entry.DType, slices.Clone(entry.Shape), nil
}

// Check returns the error that [File.ReadInto] would for a destination of this type and shape, short of reading.
func (f *File) Check(name string, d dtype.DType, shape ...int) error {
	stored, storedShape, err := f.Info(name)
	if err != nil {
		return err
	}
	if converts := stored == d || stored.IsFloat() && d.IsFloat(); !converts || !slices.Equal(storedShape, shape) {
		return fmt.Errorf("%s: tensor %q is %s%v, but must fit %s%v: the file is for another model", f.path, name, stored, storedShape, d, shape)
	}
	return nil
}

// Read returns a new tensor with the stored type, shape and values.
func (f *File) Read(s *tensor.Scope, name string) (t *tensor.Tensor, err error) {
	d, shape, err := f.Info(name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.Release()
			t = nil
		}
	}()
	defer bridge.Catch(&err)
	t = tensor.Empty(s, d, shape...)
	return t, f.ReadInto(t, name)
}

// ReadInto overwrites dst, which has the stored shape and any strides, and tracks no gradient.
// One float type is converted to another; other types must match.
func (f *File) ReadInto(dst *tensor.Tensor, name string) error {
	return dst.Scope().Do(func() error {
		if err := f.Check(name, dst.DType(), dst.Shape()...); err != nil {
			return err
		}
		entry, _ := f.file.Lookup(name)
		data, err := entry.Open()
		if err == nil {
			err = readAs(dst, entry.DType, data)
		}
		if err != nil {
			return fmt.Errorf("%s: tensor %q: %w", f.path, name, err)
		}
		return nil
	})
}

// pieceElements is the most elements that are held in their stored type on the way to another.
const pieceElements = 1 << 20

// readAs fills dst from elements of type stored.
func readAs(dst *tensor.Tensor, stored dtype.DType, r io.Reader) error {
	s := dst.Scope()
	return s.Do(func() error {
		switch {
		case stored == dst.DType():
			return dst.ReadFull(r)
		case dst.Numel() <= pieceElements:
			piece := tensor.Empty(s, stored, dst.Shape()...)
			if err := piece.ReadFull(r); err != nil {
				return err
			}
			dst.CopyFrom(piece)
			return nil
		case dst.Size(0) == 1:
			return readAs(dst.Squeeze(0), stored, r)
		}
		half := dst.Size(0) / 2
		if err := readAs(dst.Slice(0, 0, half), stored, r); err != nil {
			return err
		}
		return readAs(dst.Slice(0, half, dst.Size(0)), stored, r)
	})
}
