//go:build !unix

package data

import (
	"io"
	"os"
)

// mapFile reads through the system's file cache, which serves a corpus larger than memory as a map does.
func mapFile(file *os.File, _ int64) (view io.ReaderAt, unmap func() error) {
	return file, func() error { return nil }
}
