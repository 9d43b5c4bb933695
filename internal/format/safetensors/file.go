// Package safetensors reads and writes the safetensors format as streams of bytes.
//
// A file is the length of its header in eight little-endian bytes, the header in JSON, and
// the entries' data, row-major and little-endian, with no hole and no overlap. All of that
// is checked before any data is read, in memory bounded by [MaxHeader].
package safetensors

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/format"
)

// An Entry describes one stored tensor.
type Entry struct {
	Name   string
	DType  dtype.DType // zero if Slate lacks the stored type
	Stored string      // the format's name for the type, such as "BF16"
	Shape  []int
	Offset int64 // from the start of the file that holds it
	Size   int64 // in bytes

	source io.ReaderAt
}

// Open returns the entry's bytes. Any number of readers may be in use at once.
func (e Entry) Open() (*io.SectionReader, error) {
	if !e.DType.Valid() {
		return nil, fmt.Errorf("tensor %.200q has type %.40q, which Slate lacks: convert it to one such as F32 or BF16",
			e.Name, e.Stored)
	}
	return io.NewSectionReader(entryData(e), e.Offset, e.Size), nil
}

// entryData reads from an entry's file, and does not let one that has shrunk pass for whole.
type entryData Entry

func (d entryData) ReadAt(p []byte, offset int64) (int, error) {
	n, err := d.source.ReadAt(p, offset)
	if d.DType == dtype.Bool {
		format.CleanBools(p[:n])
	}
	if n == len(p) {
		return n, nil
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, fmt.Errorf("reading tensor %.200q: %w", d.Name, err)
}

// A File is a checked safetensors file, or all the shards of one model.
type File struct {
	Entries  []Entry // in the order of their data
	Metadata map[string]string

	byName map[string]int
	opened []*os.File
}

// Open opens and checks the file at path.
func Open(path string) (*File, error) {
	// Stat comes first because opening a pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := Parse(source, info.Size())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), source.Close())
	}
	file.opened = []*os.File{source}
	return file, nil
}

// Lookup returns the entry with the given name.
func (f *File) Lookup(name string) (Entry, bool) {
	i, ok := f.byName[name]
	if !ok {
		return Entry{}, false
	}
	return f.Entries[i], true
}

// Close closes whatever [Open] or [OpenDir] opened.
func (f *File) Close() error {
	var err error
	for _, source := range f.opened {
		err = errors.Join(err, source.Close())
	}
	f.opened = nil
	return err
}

func (f *File) add(e Entry) error {
	if _, ok := f.byName[e.Name]; ok {
		return fmt.Errorf("tensor %.200q appears twice", e.Name)
	}
	f.byName[e.Name] = len(f.Entries)
	f.Entries = append(f.Entries, e)
	return nil
}

func newFile() *File {
	return &File{Metadata: map[string]string{}, byName: map[string]int{}}
}
