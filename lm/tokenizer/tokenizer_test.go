package tokenizer_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/lm/tokenizer"
)

func TestAFoldersTokenizer(t *testing.T) {
	dir := t.TempDir()
	if _, err := tokenizer.Load(t.Context(), dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty folder gives %v", err)
	}
	testenv.Check(t, tokenizertest.Small(t, tokenizertest.ChatML).Save(dir))
	tok := testenv.Must(tokenizer.Load(t.Context(), dir))
	eos, _ := tok.EOS()
	ids := testenv.Must(tok.Append(testenv.Must(tok.Encode("é the")), "<|end|>"))
	if !slices.Equal(ids, []int64{264, 0xc3, 0xa9, 258, eos}) || tok.Decode(ids[1:4]) != "é the" || !tok.IsSpecial(eos) || tok.Size() != 265 {
		t.Errorf("the ids are %v", ids)
	}
}
