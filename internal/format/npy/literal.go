package npy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/slate/slate/internal/format"
)

// A literal is the unread part of a header, which is a Python dict of three keys. Only that
// form is parsed, so nothing nests. The first error sticks.
type literal struct {
	rest string
	err  error
}

func parseHeader(text string) (h Header, stored storedType, err error) {
	l := &literal{rest: text}
	seen := map[string]bool{}
	var descr string
	l.sequence("{", "}", func() {
		key := l.quoted()
		l.expect(":")
		switch {
		case seen[key]:
			l.fail("each key once")
		case key == "descr" && l.take("["):
			l.err = errors.New("the array has named fields: save each field on its own")
		case key == "descr":
			descr = l.quoted()
		case key == "fortran_order":
			if h.Fortran = l.take("True"); !h.Fortran {
				l.expect("False")
			}
		case key == "shape":
			h.Shape = l.shape()
		default:
			l.fail("only descr, fortran_order and shape")
		}
		seen[key] = true
	})
	if len(seen) != 3 || strings.TrimSpace(l.rest) != "" {
		l.fail("just descr, fortran_order and shape")
	}
	if l.err != nil {
		return h, stored, l.err
	}
	stored, h.BigEndian, err = parseType(descr)
	h.DType = stored.dtype
	return h, stored, err
}

func (l *literal) fail(wanted string) {
	if l.err == nil {
		l.err = fmt.Errorf("invalid .npy header: expected %s at %.20q", wanted, l.rest)
	}
}

// take skips space, and then token if it comes next.
func (l *literal) take(token string) (found bool) {
	if l.err == nil {
		l.rest, found = strings.CutPrefix(strings.TrimSpace(l.rest), token)
	}
	return found
}

func (l *literal) expect(token string) {
	if !l.take(token) {
		l.fail(token)
	}
}

// sequence reads items between brackets, with commas between them and perhaps after the last.
func (l *literal) sequence(opening, closing string, item func()) {
	l.expect(opening)
	for l.err == nil && !l.take(closing) {
		item()
		if !l.take(",") {
			l.expect(closing)
			return
		}
	}
}

func (l *literal) quoted() string {
	for _, quote := range []string{`'`, `"`} {
		if l.take(quote) {
			text, rest, _ := strings.Cut(l.rest, quote)
			l.rest = rest
			return text
		}
	}
	l.fail("a string")
	return ""
}

func (l *literal) shape() (shape []int) {
	l.sequence("(", ")", func() {
		after := strings.TrimLeft(l.rest, "0123456789")
		size, err := strconv.Atoi(l.rest[:len(l.rest)-len(after)])
		if err != nil {
			l.fail("a size")
		} else if len(shape) == format.MaxRank {
			l.fail(fmt.Sprintf("at most %d sizes", format.MaxRank))
		}
		shape = append(shape, size)
		l.rest = strings.TrimPrefix(after, "L") // Python 2 wrote long integers so
	})
	return shape
}
