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

func (t *Tokenizer) normalize(text string) string {
	for _, step := range t.normalizers {
		text = step(text)
	}
	return text
}

var normalizers = map[string]normalizer{
	"NFC":  unicodeForm(norm.NFC, norm.NFD),
	"NFD":  unicodeForm(norm.NFD, norm.NFD),
	"NFKC": unicodeForm(norm.NFKC, norm.NFKD),
	"NFKD": unicodeForm(norm.NFKD, norm.NFKD),
	// İ is the one letter whose lower case is two characters.
	"Lowercase": func(text string) string { return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307")) },
}

func (t *Tokenizer) setNormalizer(root *stage) error {
	for _, s := range root.flatten() {
		step := normalizers[s.Type]
		if s.Type == "Strip" {
			step = strip(s.StripLeft, s.StripRight)
		}
		if step == nil {
			return unsupported("normalizer", s.Type)
		}
		t.normalizers = append(t.normalizers, step)
	}
	return nil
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
