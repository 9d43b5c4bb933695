package safetensors

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/slate/slate/internal/files"
	format "github.com/slate/slate/internal/format/safetensors"
	"github.com/slate/slate/tensor"
)

// Write writes tensors, which may have any strides, to w. The metadata may be nil.
func Write(w io.Writer, tensors map[string]*tensor.Tensor, metadata map[string]string) error {
	if w == nil {
		return tensor.NewError(tensor.ErrArgument, "Write", "the writer is nil")
	}
	var sources []format.Source
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		if t == nil {
			return fmt.Errorf("tensor %q is nil", name)
		}
		sources = append(sources, format.Source{Name: name, DType: t.DType(), Shape: t.Shape(), Data: func(w io.Writer) error {
			_, err := t.WriteTo(w)
			return err
		}})
	}
	return format.Write(w, sources, metadata)
}

// WriteFile is Write to a new file, which takes the place of path only once it is whole.
func WriteFile(path string, tensors map[string]*tensor.Tensor, metadata map[string]string) error {
	return files.Write(path, func(w io.Writer) error { return Write(w, tensors, metadata) })
}
