//go:build unix

package data

import (
	"bytes"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// mapFile maps a file into memory. Where the file system refuses, the file itself serves.
func mapFile(file *os.File, size int64) (view io.ReaderAt, unmap func() error) {
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return file, func() error { return nil }
	}
	_ = unix.Madvise(mapped, unix.MADV_RANDOM) // batches are shuffled, so reading ahead is wasted
	return bytes.NewReader(mapped), func() error { return unix.Munmap(mapped) }
}
