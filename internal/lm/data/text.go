package data

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

const blanks = " \t\n"

// readText emits a plain text as one document, in parts that have the tokens of the whole.
// It ends in one newline, however many an editor left.
func (r *fileReader) readText(in *bufio.Reader) error {
	var held []byte
	part := row{place: place{Line: 1}, unended: true, plain: true}
	for {
		start := len(held)
		held = slices.Grow(held, r.chunkBytes)[:start+r.chunkBytes]
		n, err := io.ReadFull(in, held[start:])
		held = held[:start+n]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			break
		}
		if err != nil {
			return atLine(part.Line+countLines(held), "%w", err)
		}
		// Blank lines stay until it is known whether they end the file.
		cut := r.tok.Cut(bytes.TrimRight(held[start:], blanks))
		if cut == 0 {
			if len(held) > maxRowBytes {
				return atLine(part.Line, "the text runs for over %d MiB with no break between words: split it", maxRowBytes>>20)
			}
			continue
		}
		cut += start
		part.text, part.size = string(held[:cut]), cut
		if err := r.emit(part); err != nil {
			return err
		}
		part.Line += countLines(held[:cut])
		part.continues = true
		held = held[:copy(held, held[cut:])]
	}
	held = bytes.TrimRight(held, blanks)
	if !part.continues && len(held) == 0 {
		return nil
	}
	part.text, part.size, part.unended = string(held)+"\n", len(held), false
	return r.emit(part)
}

func countLines(text []byte) int64 { return int64(bytes.Count(text, []byte{'\n'})) }
