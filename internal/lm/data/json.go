package data

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// jsonRows finds the objects of JSON Lines, or of one JSON array, without holding more than one.
// An object may span lines.
type jsonRows struct {
	in      *bufio.Reader
	again   []byte // what a broken row swallowed, to be read before in
	line    int64
	column  int // bytes read of that line
	inArray bool
	text    []byte // of the row in hand
	indent  int    // the column at which that starts
}

var errUnclosed = errors.New("the row's brace is not closed: mend the row, or copy the file again if it is cut short")

func (j *jsonRows) readByte() (b byte, err error) {
	if len(j.again) > 0 {
		b, j.again = j.again[0], j.again[1:]
	} else if b, err = j.in.ReadByte(); err != nil {
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		}
		return 0, &lineError{j.line, err}
	}
	if j.column++; b == '\n' {
		j.line, j.column = j.line+1, 0
	}
	return b, nil
}

// next returns an object and the line on which it starts, or io.EOF.
func (j *jsonRows) next() (object []byte, line int64, err error) {
	for opened := int64(0); ; {
		b, err := j.readByte()
		switch j.text, j.indent = append(j.text[:0], b), j.column; {
		case errors.Is(err, io.EOF) && j.inArray:
			return nil, 0, atLine(j.line, "the file ends before its list is closed: it may be cut short, so copy it again")
		case err != nil:
			return nil, 0, err
		case b == '{':
			line = j.line
			err = j.object()
			return j.text, line, err
		case b == '[' && !j.inArray, b == ']' && j.inArray:
			j.inArray, opened = !j.inArray, j.line
		case !strings.ContainsRune(blanks+",", rune(b)):
			j.inArray = j.inArray && opened != j.line // a line that is a list of something else
			j.indent = math.MaxInt
			return nil, j.line, brokenRow{atLine(j.line, `the row is not a JSON object: write each as {"text": "..."}, or name the file .txt if it is plain text`)}
		}
	}
}

// object reads to the brace that closes the one just read.
func (j *jsonRows) object() error {
	start := j.line
	quoted, escaped, last := false, false, byte('{')
	for depth := 1; depth > 0; {
		b, err := j.readByte()
		if errors.Is(err, io.EOF) {
			return brokenRow{&lineError{start, errUnclosed}}
		}
		switch j.text = append(j.text, b); {
		case err != nil:
			return err
		case len(j.text) > maxRowBytes:
			return rowTooLong(start)
		case b == '\n' && quoted:
			return brokenRow{atLine(j.line-1, `a string is not closed on its line: close it, and write a line break within it as \n`)}
		case escaped:
			escaped = false
		case b == '"':
			quoted = !quoted
		case quoted:
			escaped = b == '\\'
		case b == '{' && j.line > start && j.column <= j.indent && !strings.ContainsRune("[,:", rune(last)):
			return brokenRow{&lineError{start, errUnclosed}} // no value can stand here, so it is the next row
		case b == '{':
			depth++
		case b == '}':
			depth--
		}
		if b > ' ' {
			last = b
		}
	}
	return nil
}

// passBroken goes on from the broken row at a line to the next line that could start one: with a brace that is no further in than its own,
// or with anything at all if it was no object.
func (j *jsonRows) passBroken(line int64) error {
	j.again, j.line = slices.Concat(j.text, j.again), line
	for blank := false; ; {
		b, err := j.readByte()
		switch {
		case errors.Is(err, io.EOF) || b == '\n' && j.indent == math.MaxInt:
			return nil
		case err != nil:
			return err
		case b == '{' && blank && j.column <= j.indent:
			j.again, j.column = slices.Concat([]byte{b}, j.again), j.column-1
			return nil
		}
		blank = b == '\n' || blank && b <= ' '
	}
}

// parseObject keeps the order of the fields, and any that are repeated.
func parseObject(raw []byte) (names []string, values []json.RawMessage, err error) {
	in := json.NewDecoder(bytes.NewReader(raw))
	if token, _ := in.Token(); token != json.Delim('{') {
		return nil, nil, errors.New("it is not a JSON object")
	}
	for err == nil && in.More() {
		if len(names) == maxColumns {
			return nil, nil, errTooManyColumns
		}
		var key json.Token
		var value json.RawMessage
		if key, err = in.Token(); err == nil {
			err = in.Decode(&value)
		}
		name, _ := key.(string)
		names, values = append(names, name), append(values, value)
	}
	if err == nil {
		_, err = in.Token()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the JSON is not valid (%w): mend or remove the row", err)
	}
	return names, values, nil
}

// countValues returns about how many values some JSON holds, without making them.
func countValues(text string) int {
	count, quoted := 1, false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case !quoted && (b == ',' || b == '[' || b == '{'):
			count++
		}
	}
	return count
}

// cellOf takes valid JSON. Null is empty, and a number is its digits.
func cellOf(value json.RawMessage) cell {
	var text string
	if len(value) == 0 || json.Unmarshal(value, &text) == nil {
		return cell{text: text}
	}
	return cell{text: string(value), nested: value[0] == '[' || value[0] == '{'}
}

func (r *fileReader) readJSON(in *bufio.Reader) error {
	rows := jsonRows{in: in, line: 1}
	var picked *columns // for the last row
	for {
		object, line, err := rows.next()
		// Within a list, the rows after a broken one cannot be told from it.
		if _, broken := errors.AsType[brokenRow](err); broken && !rows.inArray {
			if err = r.badRow(err); err == nil {
				err = rows.passBroken(line)
			}
		} else if err == nil {
			var cells []cell
			if picked, cells, err = r.jsonCells(line, object, picked); err == nil {
				err = r.emitRow(line, picked, cells)
			} else {
				err = r.badRow(err)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// jsonCells splits an object, and picks its columns anew unless it has the same as the last.
func (r *fileReader) jsonCells(line int64, object []byte, last *columns) (picked *columns, cells []cell, err error) {
	if err := checkUTF8(string(object), line); err != nil {
		return last, nil, err
	}
	names, values, err := parseObject(object)
	if picked = last; err == nil && (last == nil || !slices.Equal(names, last.names)) {
		picked, err = r.namedColumns(line, names)
	}
	if err != nil {
		return last, nil, &lineError{line, err}
	}
	cells = make([]cell, len(values))
	for i, value := range values {
		cells[i] = cellOf(value)
	}
	return picked, cells, nil
}
