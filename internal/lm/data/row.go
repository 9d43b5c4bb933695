package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/slate/slate/internal/lm/chat"
)

const (
	// maxRowBytes limits what must be held whole: a row, or a stretch of text with no place to cut it.
	maxRowBytes = 64 << 20
	// A column or a value takes far more memory than the byte or two that can spell it, so their numbers have limits too.
	maxColumns    = 1 << 16 // in a row of a table, or an object of JSON
	maxChatValues = 1 << 18 // in the JSON of a list of messages, or of tools
)

var (
	errTooManyColumns = fmt.Errorf("the row has over %d columns: remove those that are not trained on, or look for a lost quote or line break", maxColumns)
	errTooManyValues  = fmt.Errorf("the chat has over %d values of JSON: split it", maxChatValues)
)

type rowKind int

const (
	documentRow rowKind = iota
	completionRow
	chatRow
	noRow // one that is left out
)

// row is a piece of the data that can be tokenized on its own: a row of a table or of JSON, or a stretch of plain text.
type row struct {
	place
	kind rowKind
	size int // bytes of text, roughly

	text      string // a document or a part of one; a completion
	prompt    string
	chat      chat.Chat
	continues bool // an earlier row began this document
	unended   bool // a later row ends it

	plain bool // it is a stretch of plain text

	fault string   // for which it was skipped
	notes []string // about what it says that is not learned as it stands
	// revised says that the first release may have given it other tokens. See [Corpus.Revises].
	revised bool
}

func (r *row) note(text string) {
	if len(r.notes) < maxNotes && !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

// isOwnFault reports whether an error from encoding the row would spare other rows.
func (r *row) isOwnFault(err error) bool { return !r.plain && !chat.IsTemplateFault(err) }

// refuse returns the error for a bad row, or else makes it one that is left out and counted.
func (r *row) refuse(cause error, skip bool) error {
	if at, ok := errors.AsType[*lineError](cause); ok {
		r.Line, cause = at.line, at.cause
	}
	if !skip {
		return atLine(r.Line, "%w (--skip-bad-rows leaves such rows out)", cause)
	}
	*r = row{place: r.place, kind: noRow, fault: fmt.Sprintf("%.300s", cause.Error())}
	return nil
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

type notes []note

// add counts a notice that repeats another, and keeps only so many.
func (all *notes) add(n note) {
	same := func(kept note) bool { return kept.Text == n.Text }
	if len(*all) >= maxNotes && !slices.ContainsFunc(*all, same) {
		n.Text = "more notices, from here on, are not shown"
	}
	if i := slices.IndexFunc(*all, same); i >= 0 {
		(*all)[i].Repeats++
	} else {
		*all = append(*all, n)
	}
}

// brokenRow is a fault in the layout of a row, after which the next one can still be found.
type brokenRow struct{ error }

func (e brokenRow) Unwrap() error { return e.error }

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
