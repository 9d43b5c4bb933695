//go:build unix

package vec

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// guarded returns memory that is followed by a page which may not be touched.
func guarded(t *testing.T, bytes int) []byte {
	page := os.Getpagesize()
	size := (bytes/page + 1) * page
	memory, err := unix.Mmap(-1, 0, size+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		err = unix.Mprotect(memory[size:], unix.PROT_NONE)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(memory); err != nil {
			t.Error(err)
		}
	})
	return memory[size-bytes : size]
}
