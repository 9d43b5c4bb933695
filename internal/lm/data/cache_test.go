package data

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/lm/tokenizer/tokenizertest"
	"github.com/slate/slate/internal/testenv"
)

const table = "Title\ntext,other\none,two\n"

// useCache returns a function that lists the cache's files.
func useCache(t *testing.T) func() []string {
	dir := t.TempDir()
	t.Setenv("SLATE_CACHE", dir)
	return func() []string { return testenv.Must(filepath.Glob(filepath.Join(dir, "corpora", "*"))) }
}

// visit prepares a corpus, and tells whether that took tokenizing.
func visit(t *testing.T, name, content, column string, tok *tokenizer.Tokenizer) (text string, notices []string, built bool) {
	options := Options{Column: column, Progress: func(_, _ int64) { built = true }}
	corpus := testenv.Must(Prepare(t.Context(), Memory(name, []byte(content)), tok, options))
	defer func() { testenv.Must(0, corpus.Close()) }()
	return show(corpus, tok), corpus.Notices(), built
}

func TestTheCacheIsKeyedByAllThatMatters(t *testing.T) {
	useCache(t)
	raw, small := tokenizer.Bytes(), tokenizertest.Small(t, "")
	for _, c := range []struct {
		name, content, column string
		tok                   *tokenizer.Tokenizer
		want                  string
		built                 bool
	}{
		{"a.csv", table, "", raw, "one\n", true},
		{"b.csv", table, "", raw, "one\n", false},
		{"a.txt", table, "", raw, table, true},
		{"a.csv", table, "other", raw, "two\n", true},
		{"a.csv", table, "", small, "<|bos|>one<|end|>", true},
		{"a.csv", strings.Replace(table, "one", "uno", 1), "", raw, "uno\n", true},
	} {
		text, notices, built := visit(t, c.name, c.content, c.column, c.tok)
		if text != c.want || built != c.built {
			t.Errorf("%s, %q: got %q, built %v", c.name, c.column, text, built)
		}
		if !built && !strings.HasPrefix(notices[0], "b.csv:1: left out") {
			t.Errorf("a cached corpus has the notices %q", notices)
		}
	}
}

func TestADamagedFileIsMadeAgain(t *testing.T) {
	files := useCache(t)
	visit(t, "a.csv", table, "", tokenizer.Bytes())
	path := files()[0]
	good := testenv.Must(os.ReadFile(path))
	for at := 0; at < len(good); at += 17 {
		flipped := bytes.Clone(good)
		flipped[at] ^= 4
		for _, damaged := range [][]byte{flipped, good[:at]} {
			testenv.Must(0, os.WriteFile(path, damaged, 0o666))
			if text, _, built := visit(t, "a.csv", table, "", tokenizer.Bytes()); text != "one\n" || !built {
				t.Fatalf("damage at byte %d gave %q, built %v", at, text, built)
			}
		}
	}
}

func TestManyMayPrepareAtOnce(t *testing.T) {
	files := useCache(t)
	text := strings.Repeat("some text\n", 50_000)
	var ranks sync.WaitGroup
	for range 4 {
		ranks.Go(func() {
			corpus := testenv.Must(Prepare(t.Context(), Memory("a.txt", []byte(text)), tokenizer.Bytes(), Options{}))
			if corpus.Tokens() != int64(len(text)) || len(corpus.Notices()) > 0 || corpus.Close() != nil {
				t.Errorf("a rank has %d tokens, and the notices %q", corpus.Tokens(), corpus.Notices())
			}
		})
	}
	ranks.Wait()
	if len(files()) != 1 {
		t.Errorf("the cache holds %q", files())
	}
}

func TestAnUnwritableCacheFallsBack(t *testing.T) {
	blocked, temporary := filepath.Join(t.TempDir(), "file"), t.TempDir()
	testenv.Must(0, os.WriteFile(blocked, nil, 0o666))
	t.Setenv("SLATE_CACHE", blocked)
	t.Setenv("TMPDIR", temporary)
	text, notices, _ := visit(t, "a.txt", "one\n", "", tokenizer.Bytes())
	if text != "one\n" || len(notices) != 1 || !strings.Contains(notices[0], "SLATE_CACHE") {
		t.Errorf("got %q, with the notices %q", text, notices)
	}
	if left := testenv.Must(os.ReadDir(temporary)); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}

func TestAStoppedRunLeavesNothing(t *testing.T) {
	files := useCache(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	source := Memory("a.txt", bytes.Repeat([]byte("text "), 200*chunkBytes/5))
	_, err := Prepare(ctx, source, tokenizer.Bytes(), Options{Progress: func(_, _ int64) { cancel() }})
	if !errors.Is(err, context.Canceled) || len(files()) > 0 {
		t.Errorf("got %v, and the cache holds %q", err, files())
	}
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	files := useCache(t)
	t.Setenv(limitVariable, "5 KiB") // two of these
	for i, c := range []struct {
		letter string
		built  bool
	}{{"a", true}, {"b", true}, {"a", false}, {"c", true}, {"a", false}, {"b", true}} {
		for _, path := range files() { // a file system's clock may be coarse
			earlier := testenv.Must(os.Stat(path)).ModTime().Add(-time.Hour)
			testenv.Check(t, os.Chtimes(path, earlier, earlier))
		}
		if _, _, built := visit(t, "a.txt", strings.Repeat(c.letter, 1000), "", tokenizer.Bytes()); built != c.built || len(files()) > 2 {
			t.Fatalf("visit %d: built is %v, and the cache has %d files", i, built, len(files()))
		}
	}
	t.Setenv(limitVariable, "1")
	if text, _, _ := visit(t, "a.txt", "large\n", "", tokenizer.Bytes()); text != "large\n" || len(files()) != 1 {
		t.Errorf("got %q, and the cache has %d files", text, len(files()))
	}
}

func TestTheFingerprintFollowsTheTokens(t *testing.T) {
	of := func(name, content string) string {
		return testenv.Must(prepare(t, Memory(name, []byte(content)), tokenizer.Bytes(), Options{})).Fingerprint()
	}
	pair := of("a.csv", "prompt,completion\nab,c\n")
	if pair != of("b.jsonl", `{"prompt": "ab", "completion": "c"}`) || pair == of("a.csv", "prompt,completion\na,bc\n") {
		t.Error("the fingerprint must depend on the tokens and on which count, and on nothing else")
	}
}

func TestPackKeepsEveryID(t *testing.T) {
	for _, size := range []int64{256, 1 << 15, 1<<15 + 1, 128256, 1 << 22} {
		ids, width := []int64{0, ^0, size - 1, ^(size - 1)}, tokenWidth(int(size))
		if got := unpack(pack(ids, width), width); !slices.Equal(got, ids) {
			t.Errorf("%v became %v", ids, got)
		}
	}
}

func TestAClosedCorpusGivesAnError(t *testing.T) {
	corpus := ramp(t)
	batches := testenv.Must(corpus.Batches(Plan{Batch: 1, Seq: 4}))
	testenv.Must(0, corpus.Close())
	if _, err := testenv.Must(batches.Train(0)).Rows(0, 1); !errors.Is(err, os.ErrClosed) {
		t.Error(err)
	}
}
