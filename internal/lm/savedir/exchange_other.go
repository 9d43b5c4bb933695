//go:build !linux

package savedir

import (
	"errors"
	"os"
)

// Only Linux exchanges folders. These answers send every save through the journal.

func exchange(_, _ string) error { return errors.ErrUnsupported }

func sameOwner(_, _ string) bool { return false }

func isWorkingFolder(os.FileInfo) bool { return true }
