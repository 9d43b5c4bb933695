package data

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/slate/slate/internal/units"
)

const (
	// limitVariable names the environment variable that bounds the cache of tokens.
	limitVariable = "SLATE_TOKEN_CACHE_LIMIT"
	defaultLimit  = 16 << 30
	// abandonedAfter is the age at which a partial file is taken for that of a killed process.
	abandonedAfter = 24 * time.Hour
)

func cacheLimit() (int64, error) {
	text := os.Getenv(limitVariable)
	if text == "" {
		return defaultLimit, nil
	}
	limit, err := units.ParseBytes(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", limitVariable, err)
	}
	return limit, nil
}

// newestFirst describes the files of a folder that match a pattern, in the order of their times.
func newestFirst(dir, pattern string) (found []fs.FileInfo) {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // the pattern is well formed
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return found
}

// markUsed puts a file last in the line for eviction.
func markUsed(path string) {
	now := time.Now()
	_ = os.Chtimes(path, now, now) // a cache that cannot be written evicts nothing either
}

// evict removes the files that were used longest ago until the rest fit the limit, but none used since a time.
// A process that has one open goes on reading it, or on Windows keeps it from being removed.
func evict(dir string, limit int64, since time.Time) {
	for _, info := range newestFirst(dir, "*"+tokensExtension) {
		if limit -= info.Size(); limit < 0 && info.ModTime().Before(since) {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}

func removeAbandoned(dir string) {
	for _, info := range newestFirst(dir, partialPattern) {
		if time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}
