package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Write has write fill a new file, which takes the place of path only once it is whole.
func Write(path string, write func(w io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := os.FileMode(0o666)
	if old, err := os.Stat(path); err == nil {
		if mode = old.Mode(); !mode.IsRegular() {
			return fmt.Errorf("cannot write %s: it is not a regular file: name a file, or use Write", path)
		}
	}
	return cannotWrite(path, replace(path, mode, func(f *os.File) error {
		if err := write(f); err != nil {
			return err
		}
		return f.Sync()
	}))
}

// replace has fill write a file beside path, and renames it to path if all went well.
func replace(path string, mode os.FileMode, fill func(f *os.File) error) error {
	partial := filepath.Join(filepath.Dir(path), ".partial-"+rand.Text())
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial) }() // nothing has that name after the rename
	err = fill(f)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// cannotWrite names the file that was asked for, in place of the partial one.
func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
