package data

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/units"
)

// fileReader turns one file into rows.
type fileReader struct {
	Options
	tok        *tokenizer.Tokenizer
	chunkBytes int
	emit       func(row) error
	note       func(line int64, text string)

	blank      int64 // rows left out for having no text
	firstBlank int64 // the line of the first
}

// extension is in lower case, and is the one before any ".gz".
func extension(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

// read takes any file but one of Parquet.
func (r *fileReader) read(name string, raw io.Reader) error {
	in, err := decodeFile(raw)
	if err != nil {
		return err
	}
	if extension(name) == ".parquet" {
		return damagedParquet(errors.New("it does not start as one"))
	}
	return r.parser(extension(name), in)(in)
}

func (r *fileReader) noteBlank() {
	if r.blank > 0 {
		r.note(r.firstBlank, fmt.Sprintf("left out %s no text to learn, the first being here", units.Plural(r.blank, "row that has", "rows that have")))
	}
}

// parser goes by the extension. Where there is none, as with a pipe, it goes by the content.
func (r *fileReader) parser(extension string, in *bufio.Reader) func(*bufio.Reader) error {
	switch extension {
	case ".jsonl", ".ndjson", ".json":
		return r.readJSON
	case ".csv", ".tsv":
		return r.readTable
	}
	head, _ := in.Peek(sniffBytes)
	rows := startsWithObject(head)
	switch {
	case rows && extension == "":
		return r.readJSON
	case r.Column != "" && extension == "":
		return r.readTable
	case rows || r.Column != "":
		r.note(1, "read as plain text, with no columns: for rows, name the file .jsonl or .csv")
	}
	return r.readText
}

func startsWithObject(head []byte) bool {
	in := json.NewDecoder(bytes.NewReader(bytes.TrimLeft(head, "["+blanks)))
	brace, _ := in.Token()
	key, _ := in.Token()
	_, named := key.(string)
	return brace == json.Delim('{') && named
}

// emitRow passes on the row that some cells make.
func (r *fileReader) emitRow(line int64, columns *columns, cells []cell) error {
	made, err := columns.row(cells, r.tok, r.Chat)
	if err != nil {
		return r.badRow(&lineError{line, err})
	}
	if made.kind != chatRow && made.kind != noRow && isBlank(made.text) {
		if r.blank++; r.blank == 1 {
			r.firstBlank = line
		}
		return nil
	}
	made.Line = line
	for _, c := range cells {
		made.size += len(c.text)
	}
	return r.emit(made)
}

// badRow takes a fault at a line, after which the next row can be read.
func (r *fileReader) badRow(fault error) error {
	var skipped row
	if err := skipped.refuse(fault, r.SkipBadRows); err != nil {
		return err
	}
	return r.emit(skipped)
}

// namedColumns picks from the names of an object's fields, or of a Parquet file's.
func (r *fileReader) namedColumns(line int64, names []string) (*columns, error) {
	if len(names) == 0 {
		return nil, errors.New("the row is an empty object: remove it")
	}
	found, err := findColumns(names, r.Column)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, noColumns(names, r.Column)
	}
	r.noteUnused(line, found)
	return found, nil
}

func (r *fileReader) noteUnused(line int64, c *columns) {
	if len(c.unused) > 0 {
		r.note(line, fmt.Sprintf("training on %s, and not on %s: --column picks others", quoteNames(c.used), quoteNames(c.unused)))
	}
}

func rowTooLong(line int64) error {
	return atLine(line, "the row is over %d MiB: look for a quote or a bracket that is not closed, or split the row", maxRowBytes>>20)
}
