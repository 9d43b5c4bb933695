package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// The patterns that most models split words with. Each has a scanner, several times as fast as the regexp.
const (
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwen2Pattern  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// scanners return the length of their pattern's match at the start of a text, where it always matches.
var scanners = map[string]func(text string) int{
	gpt2Pattern:   scanGPT2,
	llama3Pattern: func(text string) int { return scanLlama3(text, 3) },
	qwen2Pattern:  func(text string) int { return scanLlama3(text, 1) },
}

type class uint8

const (
	other class = iota
	letter
	number
	space
	none // past the end of the text
)

func classOf(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case unicode.IsSpace(r):
		return space
	case unicode.IsNumber(r):
		return number
	}
	return other
}

// classAt returns the class of the character at an offset, and where it ends.
func classAt(text string, at int) (c class, end int) {
	if at == len(text) {
		return none, at
	}
	r, size := utf8.DecodeRuneInString(text[at:])
	return classOf(r), at + size
}

// skip returns the end of the run of a class that starts at an offset.
func skip(text string, at int, run class) int {
	for {
		c, end := classAt(text, at)
		if c != run {
			return at
		}
		at = end
	}
}

func scanGPT2(text string) int {
	if n := scanContraction(text, false); n > 0 {
		return n
	}
	c, end := classAt(text, 0)
	if text[0] == ' ' {
		c, end = classAt(text, 1)
	}
	if c == space || c == none {
		return scanSpaces(text, skip(text, 0, space))
	}
	return skip(text, end, c)
}

func scanLlama3(text string, digits int) int {
	if n := scanContraction(text, true); n > 0 {
		return n
	}
	first, end := classAt(text, 0)
	second, _ := classAt(text, end)
	switch {
	case first == number:
		return scanDigits(text, digits)
	case first == letter, second == letter && text[0] != '\r' && text[0] != '\n':
		return skip(text, end, letter)
	case first == other, second == other && text[0] == ' ':
		return len(text) - len(strings.TrimLeft(text[skip(text, end, other):], "\r\n"))
	}
	end = skip(text, end, space)
	if last := strings.LastIndexAny(text[:end], "\r\n"); last >= 0 {
		return last + 1
	}
	return scanSpaces(text, end)
}

func scanDigits(text string, most int) (at int) {
	for range most {
		if c, end := classAt(text, at); c == number {
			at = end
		}
	}
	return at
}

// scanSpaces is \s+(?!\S)|\s+ on a run of spaces: the last of several is left for the word after them.
func scanSpaces(text string, end int) int {
	if _, size := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > size {
		return end - size
	}
	return end
}

func scanContraction(text string, anyCase bool) int {
	if text[0] != '\'' {
		return 0
	}
	rest := text[1:]
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d"} {
		if n := len(ending); n <= len(rest) && (rest[:n] == ending || anyCase && strings.EqualFold(rest[:n], ending)) {
			return 1 + n
		}
	}
	if anyCase && strings.HasPrefix(rest, "ſ") { // the long s folds to s
		return 1 + len("ſ")
	}
	return 0
}
