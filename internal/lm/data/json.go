package data

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// jsonRows finds the objects of JSON Lines, or of one JSON array, without holding more than one.
// An object may span lines.
type jsonRows struct {
	in      *bufio.Reader
	line    int64
	inArray bool
	text    []byte // of the object in hand
}

// next returns an object and the line on which it starts, or io.EOF.
func (j *jsonRows) next() (object []byte, line int64, err error) {
	for {
		b, err := j.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && j.inArray:
			return nil, 0, atLine(j.line, "the file ends before its list is closed: it may be cut short, so copy it again")
		case errors.Is(err, io.EOF):
			return nil, 0, io.EOF
		case err != nil:
			return nil, 0, &lineError{j.line, err}
		case b == '{':
			line = j.line
			object, err = j.object()
			return object, line, err
		case b == '\n':
			j.line++
		case b == '[' && !j.inArray, b == ']' && j.inArray:
			j.inArray = !j.inArray
		case b != ' ' && b != '\t' && b != ',':
			return nil, 0, atLine(j.line, `the row is not a JSON object: write each as {"text": "..."}, or name the file .txt if it is plain text`)
		}
	}
}

// object reads to the brace that closes the one just read.
func (j *jsonRows) object() ([]byte, error) {
	start := j.line
	j.text = append(j.text[:0], '{')
	quoted, escaped := false, false
	for depth := 1; depth > 0; {
		b, err := j.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return nil, atLine(start, "the row's brace is not closed: mend the row, or copy the file again if it is cut short")
		case err != nil:
			return nil, &lineError{j.line, err}
		case len(j.text) > maxRowBytes:
			return nil, rowTooLong(start)
		case b == '\n' && quoted:
			return nil, atLine(j.line, `a string is not closed on its line: close it, and write a line break within it as \n`)
		case b == '\n':
			j.line++
		case escaped:
			escaped = false
		case b == '"':
			quoted = !quoted
		case quoted:
			escaped = b == '\\'
		case b == '{':
			depth++
		case b == '}':
			depth--
		}
		j.text = append(j.text, b)
	}
	return j.text, nil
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
	var known []string // the names for which picked was found
	var picked *columns
	for {
		object, line, err := rows.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = checkUTF8(string(object), line)
		}
		if err != nil {
			return err
		}
		names, values, err := parseObject(object)
		if err != nil {
			return &lineError{line, err}
		}
		if picked == nil || !slices.Equal(names, known) {
			if picked, err = r.jsonColumns(line, names); err != nil {
				return &lineError{line, err}
			}
			known = names
		}
		cells := make([]cell, len(values))
		for i, value := range values {
			cells[i] = cellOf(value)
		}
		if err := r.emitRow(line, picked, cells); err != nil {
			return err
		}
	}
}

func (r *fileReader) jsonColumns(line int64, names []string) (*columns, error) {
	if len(names) == 0 {
		return nil, errors.New("the row is an empty object: remove it")
	}
	found, err := findColumns(names, r.column)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, noColumns(names, r.column)
	}
	r.noteUnused(line, found)
	return found, nil
}
