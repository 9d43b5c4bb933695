package testenv

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

// Quotes checks that a page of the manual has blocks of Go, and that each stands, but for
// its spacing, in the files that match a pattern. It returns the number of blocks.
func Quotes(t testing.TB, page, pattern string) int {
	t.Helper()
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	sources, err := filepath.Glob(pattern)
	blocks := goBlock.FindAllStringSubmatch(read(page), -1)
	if len(sources) == 0 || len(blocks) == 0 {
		t.Fatalf("%s has %d blocks of Go, and %s matches %d files (%v)", page, len(blocks), pattern, len(sources), err)
	}
	var code strings.Builder
	for _, path := range sources {
		code.WriteString(squeeze(read(path)))
	}
	for _, block := range blocks {
		if !strings.Contains(code.String(), squeeze(block[1])) {
			t.Errorf("%s quotes code that is not in %s:\n%s", page, pattern, block[1])
		}
	}
	return len(blocks)
}
