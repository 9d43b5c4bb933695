package data

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/tokenizer"
)

const (
	tokensExtension = ".tokens"
	partialPattern  = "slate-*.partial"
)

// Options say how to read a source.
type Options struct {
	// Column names the column that holds a row's text or messages, or two columns as "prompt,completion".
	// When it is empty, the usual names are looked for.
	Column string
	// Chat lays prompts and their completions out as chats.
	Chat bool
	// SkipBadRows leaves out and counts the rows that would otherwise be an error.
	SkipBadRows bool
	// Evaluate also prepares the split of a dataset that is meant for evaluation, if there is one.
	Evaluate bool
	// Evaluation, if not nil, is prepared in place of that split.
	Evaluation *Source
	// Progress, if not nil, is told how many of the source's bytes are done. A cached corpus never calls it.
	Progress func(done, total int64)
}

// Prepare tokenizes a source, unless the cache holds it already, and opens the result.
// Many processes may prepare the same source at once.
func Prepare(ctx context.Context, source Source, tok *tokenizer.Tokenizer, options Options) (*Corpus, error) {
	list, err := source.list(ctx, choice{})
	if err != nil {
		return nil, err
	}
	defer list.close()
	held, name := &listing{files: list.evaluation}, nameFiles(list.evaluation)
	if options.Evaluation != nil { // a fault in its path is found before the long work
		if held, err = options.Evaluation.list(ctx, choice{evaluation: true}); err != nil {
			return nil, err
		}
		defer held.close()
		name = options.Evaluation.name
	}
	b := &builder{tok: tok, options: options, began: time.Now()}
	corpus, err := b.prepare(ctx, source.name, list)
	if err != nil || options.Evaluation == nil && (!options.Evaluate || len(held.files) == 0) {
		return corpus, err
	}
	corpus.evaluation, err = b.prepare(ctx, name, held)
	switch {
	case err == nil:
		corpus.notices = slices.Concat(corpus.notices, []string{"evaluating on " + name}, corpus.evaluation.notices)
	case ctx.Err() != nil || options.Evaluation != nil:
		return nil, errors.Join(err, corpus.Close())
	default: // a test split often lacks its answers
		corpus.notices = append(corpus.notices, fmt.Sprintf("nothing is evaluated: %v", err))
	}
	return corpus, nil
}

func (b *builder) prepare(ctx context.Context, name string, list *listing) (*Corpus, error) {
	b.name, b.files, b.total = name, list.files, 0
	if err := b.hashFiles(ctx); err != nil {
		return nil, err
	}
	corpus, err := b.cached(ctx, b.key(magic+rules+b.tok.Fingerprint()))
	if cause, ok := errors.AsType[writeError](err); ok {
		list.notices = append(list.notices,
			fmt.Sprintf("the tokens are not kept for the next run (%v): set SLATE_CACHE to a folder that can be written", cause))
		corpus, err = b.temporary(ctx)
	}
	if err != nil {
		return nil, err
	}
	corpus.describe(name, list)
	if corpus.source = b.key(""); list.revised {
		corpus.summary.Revised = true
	} else {
		corpus.firstKey = b.key(magic + b.tok.Fingerprint())
	}
	return corpus, nil
}

func (b *builder) hashFiles(ctx context.Context) error {
	for i := range b.files {
		f := &b.files[i]
		raw, err := f.open()
		if err != nil {
			return unreadable(f.name, err)
		}
		hash := sha256.New()
		f.size, err = io.Copy(hash, &meter{ctx, raw, &b.total})
		_ = raw.Close()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return unreadable(f.name, err)
		}
		hash.Sum(f.hash[:0])
	}
	return nil
}

// key covers the files, the options that change the tokens, and whatever else the caller puts first.
func (b *builder) key(first string) string {
	key := sha256.New()
	fmt.Fprintf(key, "%s %q\n", first, b.options.Column)
	if b.options.Chat || b.options.SkipBadRows { // or the key is the one that saved runs hold
		fmt.Fprintln(key, b.options.Chat, b.options.SkipBadRows)
	}
	for _, f := range b.files {
		fmt.Fprintf(key, "%q %x\n", extension(f.name), f.hash)
	}
	return fmt.Sprintf("%x", key.Sum(nil))
}

// Revises reports whether a corpus with another fingerprint came from the same data, by the rules of another release.
// The first release kept no [Corpus.Source]. Its own cache then tells, and failing that, whether any row is of a kind that it read otherwise.
func (c *Corpus) Revises(fingerprint, source string) bool {
	if source != "" {
		return source == c.source
	}
	if dir, err := cacheDir(); err == nil && c.firstKey != "" {
		if first, err := openCorpus(filepath.Join(dir, c.firstKey+tokensExtension)); err == nil {
			defer func() { _ = first.Close() }()
			return first.Fingerprint() == fingerprint
		}
	}
	return c.summary.Revised
}

func cacheDir() (string, error) {
	root, err := files.CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "corpora")
	return dir, os.MkdirAll(dir, 0o777)
}

// cached needs no lock: each process writes a file of its own and renames it into place, and all are alike.
func (b *builder) cached(ctx context.Context, key string) (*Corpus, error) {
	limit, err := cacheLimit()
	if err != nil {
		return nil, err
	}
	dir, err := cacheDir()
	if err != nil {
		return nil, writeError{err}
	}
	path := filepath.Join(dir, key+tokensExtension)
	if corpus, err := openCorpus(path); err == nil {
		markUsed(path)
		return corpus, nil
	}
	removeAbandoned(dir)
	partial, err := b.buildIn(ctx, dir)
	if err != nil {
		return nil, err
	}
	// Windows refuses to replace a file that another process has open, and then that file serves.
	renameErr := os.Rename(partial, path)
	if renameErr != nil {
		_ = os.Remove(partial)
	}
	corpus, err := openCorpus(path)
	if renameErr != nil && err != nil {
		err = renameErr
	}
	if err != nil {
		return nil, writeError{err}
	}
	markUsed(path)
	evict(dir, limit, b.began)
	return corpus, nil
}

func (b *builder) temporary(ctx context.Context) (*Corpus, error) {
	path, err := b.buildIn(ctx, os.TempDir())
	if _, ok := errors.AsType[writeError](err); ok {
		return nil, fmt.Errorf("cannot store the tokens of %s: %w: set SLATE_CACHE to a folder with free space", b.name, err)
	}
	if err != nil {
		return nil, err
	}
	corpus, err := openCorpus(path)
	// Where an open file can be removed, not even a kill leaves it behind.
	if os.Remove(path) != nil && err == nil {
		corpus.removeOnClose = path
	}
	return corpus, err
}

// buildIn returns the path of a complete token file under a temporary name.
func (b *builder) buildIn(ctx context.Context, dir string) (string, error) {
	out, err := newTokenWriter(dir, tokenWidth(b.tok.Size()))
	if err != nil {
		return "", err
	}
	defer discard(out.indexFile)
	if err := b.build(ctx, out); err != nil {
		discard(out.file)
		return "", err
	}
	return out.file.Name(), nil
}
