package peer

import (
	"errors"
	"os"
)

// InTempDir runs body with a new folder, and then removes that.
func InTempDir(body func(dir string) error) error {
	dir, err := os.MkdirTemp("", "slate-bench")
	if err != nil {
		return err
	}
	return errors.Join(body(dir), os.RemoveAll(dir))
}
