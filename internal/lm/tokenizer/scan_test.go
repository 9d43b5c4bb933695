package tokenizer

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/slate/slate/internal/testenv"
)

func FuzzScannersAgreeWithTheirPatterns(f *testing.F) {
	for _, text := range variedTexts(300) {
		f.Add(text)
	}
	general := map[string]splitter{}
	for expression := range scanners {
		general[expression] = testenv.Must(splitBy(testenv.Must(pattern{Regex: expression}.finder()), "Isolated", false))
	}
	f.Fuzz(func(t *testing.T, text string) {
		words := func(split splitter) (words []string) {
			if err := split(text, func(word string) { words = append(words, word) }); err != nil {
				t.Fatal(err)
			}
			return words
		}
		for expression, scan := range scanners {
			got := words(splitByScanner(scan))
			if want := words(general[expression]); utf8.ValidString(text) && !slices.Equal(got, want) {
				t.Errorf("%s:\n got %+q\nwant %+q", expression, got, want)
			}
		}
	})
}
