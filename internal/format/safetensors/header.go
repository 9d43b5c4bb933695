package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/slate/slate/internal/format"
)

// MaxHeader is the most bytes in a header or an index: room for over 100,000 tensors.
const MaxHeader = 16 << 20

const (
	lengthBytes = 8
	metadataKey = "__metadata__"
)

// Parse reads and checks the header of a file of size bytes. Its entries read from r.
func Parse(r io.ReaderAt, size int64) (*File, error) {
	header, err := readHeader(io.NewSectionReader(r, 0, size), size)
	if err != nil {
		return nil, err
	}
	file := newFile()
	entries, err := decodeHeader(header, file.Metadata)
	if err != nil {
		return nil, fmt.Errorf("invalid safetensors header: %w", err)
	}
	start := lengthBytes + int64(len(header))
	if err := sortAndCheckRanges(entries, size-start); err != nil {
		return nil, err
	}
	for _, e := range entries {
		e.Offset += start
		e.source = r
		if err := file.add(e); err != nil {
			return nil, err
		}
	}
	return file, nil
}

func readHeader(r io.Reader, size int64) ([]byte, error) {
	if size < lengthBytes {
		return nil, fmt.Errorf("%d bytes are too few for a safetensors file", size)
	}
	var prefix [lengthBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, fmt.Errorf("reading the header's length: %w", err)
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	switch {
	case bytes.Equal(prefix[:], []byte("version ")):
		return nil, errors.New("this is a Git LFS pointer, not the weights: run git lfs pull")
	case length > uint64(size-lengthBytes):
		return nil, fmt.Errorf("the header claims %d bytes in a file of %d: it is truncated, or not safetensors", length, size)
	case length > MaxHeader:
		return nil, fmt.Errorf("the header claims %d bytes, over the limit of %d", length, MaxHeader)
	}
	header := make([]byte, length)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, fmt.Errorf("reading the header: %w", err)
	}
	if !utf8.Valid(header) {
		return nil, errors.New("the header is not UTF-8")
	}
	return header, nil
}

func decodeHeader(header []byte, metadata map[string]string) ([]Entry, error) {
	var entries []Entry
	s := newScanner(header)
	err := s.object(func(name string) error {
		if name == metadataKey {
			return s.strings(metadata)
		}
		e, err := decodeEntry(s, name)
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", name, err)
		}
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, s.end()
}

func decodeEntry(s scanner, name string) (Entry, error) {
	e := Entry{Name: name}
	var offsets []int
	err := s.object(func(key string) (err error) {
		switch key {
		case "dtype":
			e.Stored, err = s.text()
		case "shape":
			e.Shape, err = s.sizes(format.MaxRank)
		case "data_offsets":
			offsets, err = s.sizes(2)
		default:
			err = fmt.Errorf("unknown field %.40q", key)
		}
		return err
	})
	switch {
	case err != nil:
		return e, err
	case e.Stored == "" || e.Shape == nil || len(offsets) != 2:
		return e, errors.New("it needs a dtype, a shape and two data_offsets")
	case offsets[1] < offsets[0]:
		return e, fmt.Errorf("data_offsets %v run backwards", offsets)
	}
	e.Offset, e.Size = int64(offsets[0]), int64(offsets[1]-offsets[0])
	count, err := format.Elements(e.Shape)
	if err != nil {
		return e, err
	}
	var bits int64
	e.DType, bits = typeNamed(e.Stored)
	if total := count * bits; bits != 0 && (total%8 != 0 || total/8 != e.Size) {
		return e, fmt.Errorf("%s of shape %v does not take the %d bytes that it is given", e.Stored, e.Shape, e.Size)
	}
	return e, nil
}

// sortAndCheckRanges puts entries in the order of their data, which they must tile exactly.
func sortAndCheckRanges(entries []Entry, dataSize int64) error {
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
	})
	var end int64
	for i, e := range entries {
		switch {
		case e.Offset+e.Size > dataSize:
			return fmt.Errorf("tensor %.200q ends at byte %d of %d: the file is truncated", e.Name, e.Offset+e.Size, dataSize)
		case e.Offset < end:
			return fmt.Errorf("tensors %.200q and %.200q overlap", entries[i-1].Name, e.Name)
		case e.Offset > end:
			return fmt.Errorf("there is a hole of %d bytes before tensor %.200q", e.Offset-end, e.Name)
		}
		end += e.Size
	}
	if end != dataSize {
		return fmt.Errorf("%d bytes at the end belong to no tensor", dataSize-end)
	}
	return nil
}
