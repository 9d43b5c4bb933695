package data

import (
	"bufio"
	"path/filepath"
	"strings"

	"github.com/slate/slate/internal/lm/tokenizer"
)

// fileReader turns one file into records.
type fileReader struct {
	tok        *tokenizer.Tokenizer
	column     string
	chunkBytes int
	emit       func(record) error
	note       func(line int64, text string)
}

func (r *fileReader) read(_ string, in *bufio.Reader) error { return r.readText(in) }

// extension is in lower case, and is the one before any ".gz".
func extension(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}
