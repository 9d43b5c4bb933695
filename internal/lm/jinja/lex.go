package jinja

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A piece of a template is literal text, or a tag with its words.
type piece struct {
	kind  byte // 0 for text; else the second character of the tag: '{', '%' or '#'
	text  string
	words []string // names, numbers, operators, and strings with their quotes
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	word     = regexp.MustCompile(`^(?s:[A-Za-z_]\w*|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\*\*|//|[=!<>]=|[-+*/%~|.,:=<>()\[\]{}])`)
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// lex splits a template, and trims its text as Jinja does with trim_blocks and lstrip_blocks, which transformers sets.
func lex(source string) ([]piece, error) {
	rest := strings.TrimSuffix(newlines.Replace(source), "\n")
	var pieces []piece
	for lineStart := true; ; {
		at := tagStart.FindStringIndex(rest)
		if at == nil {
			return append(pieces, piece{text: rest}), nil
		}
		text, opening := rest[:at[0]], rest[at[0]:at[1]]
		tag := piece{kind: opening[1]}
		closing, after, err := tag.read(rest[at[1]:])
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece{text: trimBefore(text, opening, lineStart)}, tag)
		rest = trimAfter(after, closing)
		lineStart = strings.HasSuffix(after[:len(after)-len(rest)], "\n")
	}
}

func trimBefore(text, opening string, lineStart bool) string {
	if strings.HasSuffix(opening, "-") {
		return strings.TrimRightFunc(text, unicode.IsSpace)
	}
	line := strings.LastIndexByte(text, '\n') + 1
	if (opening == "{%" || opening == "{#") && (line > 0 || lineStart) && strings.TrimSpace(text[line:]) == "" {
		return text[:line]
	}
	return text
}

func trimAfter(text, closing string) string {
	switch {
	case closing[0] == '-':
		return strings.TrimLeftFunc(text, unicode.IsSpace)
	case closing == "%}" || closing == "#}":
		return strings.TrimPrefix(text, "\n")
	}
	return text
}

// read takes the inside of a tag from text, and returns its closing and what follows.
func (p *piece) read(text string) (closing, rest string, err error) {
	if p.kind == '#' {
		comment, rest, closed := strings.Cut(text, "#}")
		if !closed {
			return "", "", errors.New("a comment is not closed")
		}
		return comment[max(len(comment)-1, len(strings.TrimRight(comment, "+-"))):] + "#}", rest, nil
	}
	closings := []string{"%}", "-%}", "+%}"}
	if p.kind == '{' {
		closings = []string{"}}", "-}}"}
	}
	for braces := 0; ; {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		for _, closing := range closings {
			if rest, ok := strings.CutPrefix(text, closing); ok && braces == 0 {
				return closing, rest, nil
			}
		}
		w := word.FindString(text)
		switch w {
		case "":
			return "", "", fmt.Errorf("a tag is not closed, or not valid, at %.20q", text)
		case "{":
			braces++
		case "}":
			braces--
		}
		p.words, text = append(p.words, w), text[len(w):]
	}
}

func isString(word string) bool { return word != "" && (word[0] == '"' || word[0] == '\'') }

func isNumber(word string) bool { return word != "" && '0' <= word[0] && word[0] <= '9' }

func isName(word string) bool {
	return word != "" && (word[0] == '_' || unicode.IsLetter(rune(word[0])))
}

// unquote reads a string as Python does, which keeps an escape that it does not know.
func unquote(literal string) string {
	var text strings.Builder
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		if rest[0] == '\\' && len(rest) > 1 {
			if rest[1] == '\n' {
				rest = rest[2:]
				continue
			}
			if r, _, tail, err := strconv.UnquoteChar(rest, rest[1]); err == nil {
				text.WriteRune(r)
				rest = tail
				continue
			}
		}
		text.WriteByte(rest[0])
		rest = rest[1:]
	}
	return text.String()
}
