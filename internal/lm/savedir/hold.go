package savedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/slate/slate/internal/files"
)

var errHeld = errors.New("another run is using it: wait for that to end, or choose another folder")

// Writer is the one who may save to a folder.
type Writer struct {
	dir  string   // as the user named it
	made []string // folders that were missing, innermost first

	folder folder
	held   fs.FileInfo // of the file that is locked
	unlock func()
}

// Hold makes the caller the only writer of dir until [Writer.Release], or fails at once.
// It checks that a save could be written, and finishes one that was killed after its commit.
func Hold(dir string) (*Writer, error) {
	w := &Writer{dir: dir, made: missingFolders(dir)}
	err := w.hold()
	if err == nil {
		err = w.folder.probe()
	}
	if err == nil && w.folder.hasJournal() {
		err = w.folder.locked(w.folder.replayJournal)
	}
	if _, refused := errors.AsType[*fs.PathError](err); refused { // the system's own errors name no cure
		err = fmt.Errorf("%w: choose a folder that can be written", err)
	}
	if err != nil {
		w.Release()
		return nil, w.describe(err)
	}
	return w, nil
}

// hold takes the lock, and takes it again if the user has since deleted or moved the folder.
func (w *Writer) hold() error {
	f, err := prepare(w.dir)
	if err != nil {
		return err
	}
	if w.folder = f; w.holds() {
		return nil
	}
	unlock, err := files.TryLock(f.path(holdName))
	if errors.Is(err, files.ErrLocked) {
		return errHeld
	}
	if err != nil {
		return err
	}
	if w.unlock != nil {
		w.unlock()
	}
	w.unlock = unlock
	w.held, err = os.Stat(f.path(holdName))
	return err
}

func (w *Writer) holds() bool {
	if w.held == nil {
		return false
	}
	info, err := os.Stat(w.folder.path(holdName))
	return err == nil && os.SameFile(info, w.held)
}

// Release lets another writer in. If nothing was claimed or saved, it leaves nothing behind.
func (w *Writer) Release() {
	if w.unlock != nil {
		// The name goes first, so that it is never another's lock. Windows removes only a file that nobody has open.
		inUse := w.holds() && os.Remove(w.folder.path(holdName)) != nil
		if w.unlock(); inUse {
			_ = os.Remove(w.folder.path(holdName))
		}
	}
	for _, path := range w.made {
		_ = os.Remove(path) // only if it is empty
	}
}

// Claim marks the folder as ours, so that files put there before the first save, such as a log,
// do not make it foreign. It clears what a killed save left.
func (w *Writer) Claim() error {
	if err := w.hold(); err != nil {
		return w.describe(err)
	}
	return w.describe(w.folder.claim())
}

// Save replaces the last save with the files that write makes in an empty staging folder.
// They must be regular files, with no subfolders. If write fails, nothing changes.
// A file of the user's whose name the save needs is kept, as NAME.kept.
func (w *Writer) Save(write func(staging string) error) error {
	if err := w.Claim(); err != nil {
		return err
	}
	return w.describe(w.folder.save(write))
}

func (w *Writer) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot save to %s: %w", w.dir, err)
}
