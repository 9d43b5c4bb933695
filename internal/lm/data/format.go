package data

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"os"
)

// A token file is the magic, the tokens, the end of each example, the summary as JSON,
// the summary's length, and the SHA-256 of all that. docs/data.md has the details.
const (
	magic = "slate tokens v1\n" // a part of the fingerprint, which saved runs hold
	// rules is a part of the cache's key. It changes when the same input may give other tokens or notices.
	rules = "rules 2\n"

	indexBytes      = 8
	footerBytes     = 8 + sha256.Size
	maxSummaryBytes = 1 << 20
	maxNotes        = 20
)

type summary struct {
	Width       int     `json:"width"` // bytes in a token
	Tokens      int64   `json:"tokens"`
	Examples    int64   `json:"examples"` // 0 for documents
	Longest     int64   `json:"longest"`  // tokens in the longest example
	LongestAt   place   `json:"longest_at"`
	Notes       notes   `json:"notes"`
	Skipped     int64   `json:"skipped"` // bad rows
	Faults      notes   `json:"faults"`  // of those
	Stops       []int64 `json:"stops"`   // that end the answers of chats
	Revised     bool    `json:"revised"` // some row is
	Fingerprint string  `json:"fingerprint"`
}

func (s *summary) indexOffset() int64 { return int64(len(magic)) + s.Tokens*int64(s.Width) }

// tokenWidth leaves room for one bit beside the id.
func tokenWidth(vocabulary int) int {
	width := 2
	for vocabulary > 1<<(8*width-1) {
		width++
	}
	return width
}

// pack stores each token as twice its id, plus one if it does not count.
func pack(ids []int64, width int) []byte {
	packed := make([]byte, len(ids)*width+8)
	for i, id := range ids {
		value := uint64(id) << 1
		if id < 0 {
			value = uint64(^id)<<1 | 1
		}
		binary.LittleEndian.PutUint64(packed[i*width:], value)
	}
	return packed[:len(ids)*width]
}

// unpack reverses pack: a token that does not count is the complement of its id.
func unpack(packed []byte, width int) []int64 {
	ids := make([]int64, len(packed)/width)
	for i := range ids {
		var value int64
		for k, b := range packed[i*width : (i+1)*width] {
			value |= int64(b) << (8 * k)
		}
		ids[i] = value>>1 ^ -(value & 1)
	}
	return ids
}

// writeError is a fault of the place written to, not of the data, so another place may serve.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// tokenWriter writes a token file under a temporary name.
type tokenWriter struct {
	summary
	file, indexFile *os.File // the index waits in a file of its own, so memory stays flat
	body, index     *bufio.Writer
	hash            hash.Hash
	chats           bool  // some row is one
	err             error // the first writeError
}

func newTokenWriter(dir string, width int) (*tokenWriter, error) {
	file, err := os.CreateTemp(dir, partialPattern)
	if err != nil {
		return nil, writeError{err}
	}
	indexFile, err := os.CreateTemp(dir, partialPattern)
	if err != nil {
		discard(file)
		return nil, writeError{err}
	}
	w := &tokenWriter{summary: summary{Width: width}, file: file, indexFile: indexFile, hash: sha256.New()}
	w.body = bufio.NewWriterSize(io.MultiWriter(file, w.hash), chunkBytes)
	w.index = bufio.NewWriter(indexFile)
	w.put(w.body, []byte(magic))
	return w, nil
}

func (w *tokenWriter) check(err error) {
	if err != nil && w.err == nil {
		w.err = writeError{err}
	}
}

func (w *tokenWriter) put(to io.Writer, p []byte) {
	_, err := to.Write(p)
	w.check(err)
}

func (w *tokenWriter) add(packed []byte, example bool, at place) {
	count := int64(len(packed) / w.Width)
	w.Tokens += count
	w.put(w.body, packed)
	if !example {
		return
	}
	w.Examples++
	w.put(w.index, binary.LittleEndian.AppendUint64(w.index.AvailableBuffer(), uint64(w.Tokens)))
	if count > w.Longest {
		w.Longest, w.LongestAt = count, at
	}
}

// finish does not sync: a file that a crash damages fails its checksum and is made again.
func (w *tokenWriter) finish() error {
	w.check(w.index.Flush())
	_, err := io.Copy(w.body, io.NewSectionReader(w.indexFile, 0, w.Examples*indexBytes))
	w.check(err)
	w.check(w.body.Flush())
	w.Fingerprint = hex.EncodeToString(w.hash.Sum(nil))

	encoded, err := json.Marshal(w.summary)
	w.check(err)
	w.put(w.body, binary.LittleEndian.AppendUint64(encoded, uint64(len(encoded))))
	w.check(w.body.Flush())
	w.put(w.file, w.hash.Sum(nil))
	w.check(w.file.Close())
	return w.err
}

var errDamaged = errors.New("the token file is damaged")

// readSummary checks a whole token file. It reads it as a stream, since pages read through the map would stay resident.
func readSummary(in io.ReaderAt, size int64) (summary, error) {
	var s summary
	var footer [footerBytes]byte
	var head [len(magic)]byte
	if size < int64(len(magic)+footerBytes) {
		return s, errDamaged
	}
	_, headErr := in.ReadAt(head[:], 0)
	_, footErr := in.ReadAt(footer[:], size-footerBytes)
	hash := sha256.New()
	_, bodyErr := io.Copy(hash, io.NewSectionReader(in, 0, size-sha256.Size))
	if err := errors.Join(headErr, footErr, bodyErr); err != nil {
		return s, err
	}
	length := binary.LittleEndian.Uint64(footer[:])
	if string(head[:]) != magic || !bytes.Equal(hash.Sum(nil), footer[8:]) || length > maxSummaryBytes {
		return s, errDamaged
	}
	start := size - footerBytes - int64(length)
	if start < 0 || json.NewDecoder(io.NewSectionReader(in, start, int64(length))).Decode(&s) != nil {
		return s, errDamaged
	}
	inRange := 2 <= s.Width && s.Width <= 4 && 0 <= s.Examples && s.Examples <= s.Tokens && s.Tokens < size
	if !inRange || s.indexOffset()+s.Examples*indexBytes != start {
		return s, errDamaged
	}
	return s, nil
}
