package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

type normalizer func(string) string

func (t *Tokenizer) normalize(text string, continues bool) string {
	steps := t.normalizers
	if continues {
		steps = t.midNormalizers
	}
	for _, step := range steps {
		text = step(text)
	}
	return text
}

var normalizers = map[string]normalizer{
	"NFC":          unicodeForm(norm.NFC, norm.NFD),
	"NFD":          unicodeForm(norm.NFD, norm.NFD),
	"NFKC":         unicodeForm(norm.NFKC, norm.NFKD),
	"NFKD":         unicodeForm(norm.NFKD, norm.NFKD),
	"StripAccents": without(unicode.M),
	// İ is the one letter whose lower case is two characters.
	"Lowercase": func(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) },
}

// maxGrowth limits how many times longer the replacements of all stages together may make a text.
const maxGrowth = 64

// growth returns how many times longer the stages' replacements may make a text, or a number over maxGrowth.
func growth(stages []*stage) int {
	factor := 1
	for _, s := range stages {
		longest := max(len(s.Content), len(s.Prepend), len(s.Replacement), 1)
		factor = min(factor*min(longest, maxGrowth+1), maxGrowth+1)
	}
	return factor
}

func (t *Tokenizer) setNormalizer(root *stage) error {
	for _, s := range root.flatten() {
		steps, err := s.normalizers()
		if err != nil {
			return err
		}
		if t.normalizers = append(t.normalizers, steps...); s.Type != "Prepend" {
			t.midNormalizers = append(t.midNormalizers, steps...)
		}
	}
	return nil
}

func (s *stage) normalizers() ([]normalizer, error) {
	step := normalizers[s.Type]
	switch s.Type {
	case "BertNormalizer":
		return s.bertSteps(), nil
	case "Strip":
		step = strip(s.StripLeft, s.StripRight)
	case "Prepend":
		step = func(text string) string {
			if text == "" {
				return ""
			}
			return s.Prepend + text
		}
	case "Replace":
		if s.Pattern.String == "" {
			return nil, unsupported("normalizer", "Replace with a regular expression")
		}
		step = func(text string) string { return strings.ReplaceAll(text, s.Pattern.String, s.Content) }
	}
	if step == nil {
		return nil, unsupported("normalizer", s.Type)
	}
	return []normalizer{step}, nil
}

func without(class *unicode.RangeTable) normalizer {
	return func(text string) string {
		return strings.Map(func(r rune) rune {
			if unicode.Is(class, r) {
				return -1
			}
			return r
		}, text)
	}
}

func strip(left, right bool) normalizer {
	return func(text string) string {
		if left {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if right {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		}
		return text
	}
}

// unicodeForm normalizes as the standard does. Package norm departs from it by putting a joiner
// into a run of over 30 combining marks, so text in which it did that is done again here.
func unicodeForm(form, decomposed norm.Form) normalizer {
	return func(text string) string {
		quick := form.String(text)
		if strings.Count(quick, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
			return quick
		}
		runes := decompose(text, decomposed)
		if form != decomposed {
			runes = compose(runes)
		}
		return string(runes)
	}
}

func combiningClass(r rune) uint8 { return norm.NFD.PropertiesString(string(r)).CCC() }

func decompose(text string, form norm.Form) []rune {
	var runes []rune
	for _, r := range text {
		runes = append(runes, []rune(form.String(string(r)))...)
	}
	for start := 0; start < len(runes); start++ {
		end := start
		for end < len(runes) && combiningClass(runes[end]) != 0 {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int { return cmp.Compare(combiningClass(a), combiningClass(b)) })
		start = end
	}
	return runes
}

// compose joins each character to the last starter, unless one of the same or a higher class lies between.
func compose(runes []rune) []rune {
	out, starter := runes[:0], -1
	for _, r := range runes {
		last := len(out) - 1
		if starter >= 0 && (last == starter || combiningClass(out[last]) < combiningClass(r)) {
			joined := norm.NFC.String(string([]rune{out[starter], r}))
			if single, size := utf8.DecodeRuneInString(joined); size == len(joined) {
				out[starter] = single
				continue
			}
		}
		if combiningClass(r) == 0 {
			starter = len(out)
		}
		out = append(out, r)
	}
	return out
}
