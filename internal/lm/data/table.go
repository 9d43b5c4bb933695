package data

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slate/slate/internal/units"
)

const (
	// delimiters are tried in this order on the header.
	delimiters = ",;\t|"
	// noDelimiter is for a table of one column, whose rows are whole lines.
	noDelimiter = '\n'
	// maxTitleLines is how many lines may stand above the header.
	maxTitleLines = 20
)

// tableRows reads CSV. Unlike encoding/csv, it takes a quote inside an unquoted field as text
// while still refusing a quoted field that is not closed, and it limits the length of a row.
type tableRows struct {
	in        *bufio.Reader
	delimiter byte
	line      int64 // the last one read
	size      int   // of the row so far
	notUTF8   error // its first byte that is not
}

// readLine returns a line with a newline at its end, or io.EOF.
func (t *tableRows) readLine() (string, error) {
	var line []byte
	for {
		part, err := t.in.ReadSlice('\n')
		line = append(line, part...)
		t.size += len(part)
		switch {
		case t.size > maxRowBytes:
			return "", rowTooLong(t.line + 1)
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF) && len(line) == 0:
			return "", io.EOF
		case errors.Is(err, io.EOF):
			line = append(line, '\n')
		case err != nil:
			return "", &lineError{t.line + 1, err}
		}
		t.line++
		text := string(line)
		t.notUTF8 = cmp.Or(t.notUTF8, checkUTF8(text, t.line))
		return text, nil
	}
}

// next returns the fields of a row and the line on which it starts, or io.EOF.
func (t *tableRows) next() (fields []string, line int64, err error) {
	t.size, t.notUTF8 = 0, nil
	rest, err := t.readLine()
	line = t.line
	for err == nil && rest != "" {
		if len(fields) == maxColumns {
			return nil, line, &lineError{line, errTooManyColumns}
		}
		var field string
		field, rest, err = t.field(rest)
		fields = append(fields, field)
	}
	if err == nil && t.notUTF8 != nil {
		err = brokenRow{t.notUTF8}
	}
	return fields, line, err
}

// field takes one field and the delimiter or newline after it from the rest of a line.
func (t *tableRows) field(line string) (field, rest string, err error) {
	rest, quoted := strings.CutPrefix(strings.TrimLeft(line, " "), `"`)
	if !quoted {
		end := strings.IndexByte(line, t.delimiter)
		if end < 0 {
			end = len(line) - 1
		}
		return line[:end], line[end+1:], nil
	}
	start := t.line
	var text strings.Builder
	for {
		part, after, found := strings.Cut(rest, `"`)
		text.WriteString(part)
		if !found {
			if rest, err = t.readLine(); errors.Is(err, io.EOF) {
				err = atLine(start, "a quote is not closed: close it, or copy the file again if it is cut short")
			}
			if err != nil {
				return "", "", err
			}
		} else if rest, found = strings.CutPrefix(after, `"`); found {
			text.WriteByte('"')
		} else {
			break
		}
	}
	if rest = strings.TrimLeft(rest, " "); rest[0] != t.delimiter && rest[0] != '\n' {
		err = atLine(start, `a quoted field goes on after its closing quote: quote the whole field, and write each quote within it as ""`)
		if t.line == start { // or a stray quote may have swallowed any number of rows
			err = brokenRow{err}
		}
		return "", "", err
	}
	return text.String(), rest[1:], nil
}

// splitLine returns nil if the line is not a whole row.
func splitLine(line string, delimiter byte) (fields []string, tooWide bool) {
	rows := tableRows{in: bufio.NewReader(strings.NewReader(line)), delimiter: delimiter}
	fields, _, err := rows.next()
	if err != nil {
		return nil, errors.Is(err, errTooManyColumns)
	}
	return fields, false
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// trimBlank drops the empty fields that spreadsheets leave at the end of a row, but keeps at least n.
func trimBlank(fields []string, n int) []string {
	for len(fields) > n && isBlank(fields[len(fields)-1]) {
		fields = fields[:len(fields)-1]
	}
	return fields
}

// header is the first line that names the wanted columns.
type header struct {
	names   []string
	columns *columns
}

// tryHeader chooses the delimiter that splits a line into the most names, among those that show the wanted ones.
func (r *fileReader) tryHeader(rows *tableRows, line string) (best header, err error) {
	for _, delimiter := range []byte(string(noDelimiter) + delimiters) {
		names, tooWide := splitLine(line, delimiter)
		if tooWide {
			return header{}, &lineError{rows.line, errTooManyColumns}
		}
		found, err := findColumns(names, r.Column)
		if err != nil {
			return header{}, &lineError{rows.line, err}
		}
		if found != nil && len(names) > len(best.names) {
			best, rows.delimiter = header{names, found}, delimiter
		}
	}
	best.names = trimBlank(best.names, 1)
	return best, nil
}

// title is a line that does not name the wanted columns.
type title struct {
	line  int64
	names []string // by the delimiter that gives the most
}

func newTitle(line int64, text string) title {
	t := title{line: line}
	for _, delimiter := range []byte(delimiters) {
		names, _ := splitLine(text, delimiter)
		if names = trimBlank(names, 1); len(names) > len(t.names) {
			t.names = names
		}
	}
	return t
}

func (r *fileReader) findHeader(rows *tableRows) (header, error) {
	var titles []title
	for len(titles) <= maxTitleLines {
		line, err := rows.readLine()
		if errors.Is(err, io.EOF) && len(titles) > 0 {
			break
		}
		if err = cmp.Or(err, rows.notUTF8); err != nil {
			return header{}, err
		}
		if isBlank(strings.Trim(line, delimiters+" \n\"")) {
			continue
		}
		h, err := r.tryHeader(rows, line)
		if err != nil {
			return h, err
		}
		if h.columns != nil {
			return h, r.skipTitles(titles, h)
		}
		titles = append(titles, newTitle(rows.line, line))
	}
	likeliest := titles[max(0, slices.IndexFunc(titles, func(t title) bool { return len(t.names) > 1 }))]
	return header{}, &lineError{likeliest.line, noColumns(likeliest.names, r.Column)}
}

// skipTitles refuses where a title is as wide as a header that one word gave away,
// since the title may be the header, and that word a value such as "text".
func (r *fileReader) skipTitles(titles []title, h header) error {
	guessed := r.Column == "" && len(h.columns.picked) == 1 && len(h.names) > 1
	for _, t := range titles {
		if guessed && len(t.names) == len(h.names) {
			return &lineError{t.line, noColumns(t.names, "")}
		}
	}
	if len(titles) > 0 {
		r.note(titles[0].line, fmt.Sprintf("left out %s above the header", units.Plural(len(titles), "line", "lines")))
	}
	return nil
}

func (r *fileReader) readTable(in *bufio.Reader) error {
	rows := &tableRows{in: in}
	h, err := r.findHeader(rows)
	if err == nil {
		r.noteUnused(rows.line, h.columns)
	}
	for err == nil {
		var fields []string
		var line int64
		fields, line, err = rows.next()
		if _, broken := errors.AsType[brokenRow](err); broken {
			err = r.badRow(err)
		} else if err == nil {
			err = r.tableRow(h, line, trimBlank(fields, len(h.names)))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (r *fileReader) tableRow(h header, line int64, fields []string) error {
	switch {
	case len(trimBlank(fields, 0)) == 0:
		return nil
	case slices.Equal(fields, h.names):
		r.note(line, "left out a repeat of the header")
		return nil
	case len(fields) != len(h.names):
		return r.badRow(atLine(line, "the row has %s, and the header %d: fill the row, and quote any text that holds the delimiter or a line break",
			units.Plural(len(fields), "field", "fields"), len(h.names)))
	}
	cells := make([]cell, len(fields))
	for i, field := range fields {
		// A space after the delimiter is layout if the header has one there too.
		if strings.HasPrefix(h.names[i], " ") {
			field = strings.TrimPrefix(field, " ")
		}
		cells[i].text = strings.Clone(field) // or a short text would keep its whole line in memory
	}
	return r.emitRow(line, h.columns, cells)
}
