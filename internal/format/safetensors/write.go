package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/format"
)

// A Source is a tensor to be written.
type Source struct {
	Name  string
	DType dtype.DType
	Shape []int
	// Data writes the elements, row-major and little-endian, in pieces of any size.
	Data func(io.Writer) error
}

type headerEntry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// Write writes a safetensors file, calling each source's Data once. Wider types go first, so
// that every entry is aligned for a reader that maps the file; otherwise the order is kept.
// Older versions of transformers need the metadata {"format": "pt"}.
func Write(w io.Writer, sources []Source, metadata map[string]string) error {
	sources = slices.Clone(sources)
	slices.SortStableFunc(sources, func(a, b Source) int { return cmp.Compare(b.DType.Size(), a.DType.Size()) })
	header, sizes, err := encodeHeader(sources, metadata)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for i, source := range sources {
		counter := &countingWriter{w: w}
		if err := cmp.Or(source.Data(counter), counter.err); err != nil {
			return fmt.Errorf("writing tensor %q: %w", source.Name, err)
		}
		if counter.written != sizes[i] {
			return fmt.Errorf("tensor %q gave %d bytes, but %v%v takes %d",
				source.Name, counter.written, source.DType, source.Shape, sizes[i])
		}
	}
	return nil
}

// encodeHeader returns all that comes before the data, and the bytes in each source.
func encodeHeader(sources []Source, metadata map[string]string) ([]byte, []int64, error) {
	members := map[string]any{}
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, nil, fmt.Errorf("metadata %q is not UTF-8", key)
		}
		members[metadataKey] = metadata
	}
	sizes := make([]int64, len(sources))
	var offset int64
	for i, s := range sources {
		count, err := format.Elements(s.Shape)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("tensor %q: %w", s.Name, err)
		case s.Name == metadataKey || !utf8.ValidString(s.Name):
			return nil, nil, fmt.Errorf("a tensor cannot be named %q", s.Name)
		case members[s.Name] != nil:
			return nil, nil, fmt.Errorf("tensor %q appears twice", s.Name)
		case !s.DType.Valid():
			return nil, nil, fmt.Errorf("tensor %q has no valid type", s.Name)
		}
		sizes[i] = count * int64(s.DType.Size())
		shape := append([]int{}, s.Shape...) // a scalar's is [], not null
		members[s.Name] = headerEntry{storedNames[s.DType], shape, [2]int64{offset, offset + sizes[i]}}
		offset += sizes[i]
	}
	text, err := json.Marshal(members)
	if err != nil {
		return nil, nil, err
	}
	text = append(text, bytes.Repeat([]byte(" "), -len(text)&7)...)
	if len(text) > MaxHeader {
		return nil, nil, fmt.Errorf("the header takes %d bytes, over the limit of %d", len(text), MaxHeader)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), sizes, nil
}

// A countingWriter also remembers a failure, in case a source drops it.
type countingWriter struct {
	w       io.Writer
	written int64
	err     error
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.written += int64(n)
	c.err = cmp.Or(c.err, err)
	return n, err
}
