package tokenizer

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout stops a pattern that backtracks without end.
const matchTimeout = 10 * time.Second

// splitter is a pre-tokenizer. Neither its text nor any piece that it yields is empty.
type splitter func(text string, yield func(piece string)) error

// finder yields the matches of a pattern from left to right.
type finder func(text string, yield func(start, end int)) error

func (t *Tokenizer) setPreTokenizer(root *stage) error {
	stages := root.flatten()
	for i, s := range stages {
		if s.Type == "ByteLevel" && i < len(stages)-1 {
			return unsupported("pre_tokenizer", stages[i+1].Type+" after ByteLevel")
		}
		if s.Type == "Metaspace" && s.prependScheme() == "first" {
			if i > 0 {
				return unsupported("pre_tokenizer", "Metaspace with the prepend_scheme first after "+stages[i-1].Type)
			}
			t.firstMark = s.Replacement
		}
		parts := []*stage{s}
		if s.Type == "BertPreTokenizer" {
			parts = []*stage{{Type: "WhitespaceSplit"}, {Type: "Punctuation"}}
		}
		for _, part := range parts {
			split, err := part.splitter()
			if err != nil {
				return err
			}
			if split != nil {
				t.splitters = append(t.splitters, split)
			}
		}
	}
	return nil
}

// splitter returns nil for a stage that leaves the text as it is.
func (s *stage) splitter() (splitter, error) {
	switch s.Type {
	case "ByteLevel":
		return byteLevel(s.AddPrefixSpace != nil && *s.AddPrefixSpace, s.UseRegex == nil || *s.UseRegex), nil
	case "Metaspace":
		return s.metaspace()
	case "WhitespaceSplit":
		return splitBy(findRunes(unicode.IsSpace), "Removed", false)
	case "Digits":
		if s.IndividualDigits {
			return splitBy(findRunes(unicode.IsNumber), "Isolated", false)
		}
		return splitBy(findRunes(unicode.IsNumber), "Contiguous", false)
	case "Punctuation":
		return splitBy(findRunes(isPunctuation), s.Behavior, false)
	case "Split":
		if scan := scanners[s.Pattern.Regex]; scan != nil && (s.Behavior == "Isolated" || s.Behavior == "Removed" && s.Invert) {
			return splitByScanner(scan), nil
		}
		find, err := s.Pattern.finder()
		if err != nil {
			return nil, err
		}
		return splitBy(find, s.Behavior, s.Invert)
	}
	return nil, unsupported("pre_tokenizer", s.Type)
}

// byteLevel does not respell the bytes, since the vocabulary is turned back into bytes when it is read.
func byteLevel(prefixSpace, words bool) splitter {
	var split splitter
	if words {
		split = splitByScanner(scanGPT2)
	}
	if !prefixSpace {
		return split
	}
	return func(text string, yield func(string)) error {
		if text[0] != ' ' {
			text = " " + text
		}
		if split != nil {
			return split(text, yield)
		}
		yield(text)
		return nil
	}
}

func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
}

func splitByScanner(scan func(string) int) splitter {
	return func(text string, yield func(string)) error {
		for text != "" {
			n := scan(text)
			yield(text[:n])
			text = text[n:]
		}
		return nil
	}
}

// behaviors say whether a stretch joins the one before it, given which of the two matched.
var behaviors = map[string]func(previous, current bool) bool{
	"":                   func(_, _ bool) bool { return false },
	"Isolated":           func(_, _ bool) bool { return false },
	"Removed":            func(_, _ bool) bool { return false },
	"Contiguous":         func(previous, current bool) bool { return previous == current },
	"MergedWithPrevious": func(previous, current bool) bool { return current && !previous },
	"MergedWithNext":     func(previous, current bool) bool { return previous && !current },
}

func splitBy(find finder, behavior string, invert bool) (splitter, error) {
	joins, ok := behaviors[behavior]
	if !ok {
		return nil, unsupported("split behavior", behavior)
	}
	remove := behavior == "Removed"
	return func(text string, yield func(string)) error {
		start, end, previous := 0, 0, false // the piece being gathered, and whether its last stretch matched
		flush := func() {
			if end > start && (!remove || !previous) {
				yield(text[start:end])
			}
			start = end
		}
		stretch := func(to int, matched bool) {
			if !joins(previous, matched) {
				flush()
			}
			end, previous = to, matched
		}
		err := find(text, func(from, to int) {
			if from > end {
				stretch(from, invert)
			}
			stretch(to, !invert)
		})
		if end < len(text) {
			stretch(len(text), invert)
		}
		flush()
		return err
	}, nil
}

func findRunes(matches func(rune) bool) finder {
	return func(text string, yield func(start, end int)) error {
		for at, r := range text {
			if matches(r) {
				_, size := utf8.DecodeRuneInString(text[at:])
				yield(at, at+size)
			}
		}
		return nil
	}
}

// pattern holds either a literal or a regular expression in Oniguruma's syntax.
type pattern struct{ String, Regex string }

func (p pattern) finder() (finder, error) {
	expression := p.Regex
	if expression == "" {
		expression = regexp2.Escape(p.String)
	}
	// regexp2 would accept these, and mean something else by them.
	for _, syntax := range []string{"&&", "[[:", `\h`, "(?m"} {
		if strings.Contains(p.Regex, syntax) {
			return nil, unsupported("pattern syntax", syntax)
		}
	}
	re, err := regexp2.Compile(expression, regexp2.Multiline)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", unsupported("pattern", expression), err)
	}
	re.MatchTimeout = matchTimeout
	return func(text string, yield func(start, end int)) error {
		matches, err := re.FindAllStringIndex(text, -1)
		if err != nil {
			// The library's error quotes the whole text.
			return fmt.Errorf("the tokenizer's pattern %.80q backtracks too much on this text", expression)
		}
		for _, match := range matches {
			yield(match[0], match[1])
		}
		return nil
	}, nil
}
