package data

import (
	"errors"
	"fmt"

	"github.com/slate/slate/internal/lm/chat"
)

// maxRecordBytes limits what must be held whole: a row, or a stretch of text with no place to cut it.
const maxRecordBytes = 64 << 20

type recordKind int

const (
	documentRecord recordKind = iota
	completionRecord
	chatRecord
)

// record is a piece of the data that can be tokenized on its own.
type record struct {
	place
	kind recordKind
	size int // bytes of text, roughly

	text      string // a document or a part of one; a completion
	prompt    string
	chat      chat.Chat
	continues bool // an earlier record began this document
	unended   bool // a later record ends it
}

// place names a file by its position in the listing, which stays true for a cached corpus whose files were renamed.
type place struct {
	File int   `json:"file"`
	Line int64 `json:"line"`
}

// note is a notice about a place.
type note struct {
	place
	Text    string `json:"text"`
	Repeats int64  `json:"repeats"` // at later places
}

// lineError is a fault at a line of whichever file is being read.
type lineError struct {
	line  int64
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.cause) }
func (e *lineError) Unwrap() error { return e.cause }

func atLine(line int64, format string, args ...any) error {
	return &lineError{line, fmt.Errorf(format, args...)}
}

// inFile puts the file's name before an error, with the given line unless the error has its own.
func inFile(name string, line int64, err error) error {
	if at, ok := errors.AsType[*lineError](err); ok {
		line, err = at.line, at.cause
	}
	if line == 0 {
		return fmt.Errorf("%s: %w", name, err)
	}
	return fmt.Errorf("%s:%d: %w", name, line, err)
}
