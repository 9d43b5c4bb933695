// Package savedir saves a folder of files as one step: after a kill at any moment, or a full
// disk, the folder holds the last save or the new one, never a mixture.
//
// A save is written to a staging folder and synced. Then it is put in place in one of two ways.
//
//   - By exchange. On Linux the staging folder, beside the destination, trades places with it
//     in one system call. Every program sees a whole save at every moment.
//   - By journal, when the destination must stay where it is: it is a mount point, some process
//     works in it, it holds files of the user's, or the system cannot exchange. One rename, of
//     the staging folder to a known name inside the destination, commits the save. Then the
//     old files move out and the new ones move in. A kill in that instant leaves files missing
//     until the next [Read] or [Hold] finishes the moves.
//
// There are two locks. The one writer keeps the first from [Hold] until it ends. The second is
// taken only to put a save in place, and shared by readers while they open one.
//
// A marker file lists what was saved. Nothing else in the folder is ever deleted, and a folder
// that has files but no marker is refused.
package savedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slate/slate/internal/files"
)

// Every name that this package uses for itself starts with ownPrefix.
const (
	ownPrefix   = ".slate-"
	markerName  = ownPrefix + "save.json"
	lockName    = ownPrefix + "lock"
	holdName    = ownPrefix + "hold"
	stagingName = ownPrefix + "staging"
	journalName = ownPrefix + "journal"
)

// A folder is the absolute path of a destination, with no links in it.
type folder string

func (f folder) path(name ...string) string {
	return filepath.Join(append([]string{string(f)}, name...)...)
}

// locked runs work while no reader is opening the save.
func (f folder) locked(work func() error) error {
	unlock, err := files.Lock(context.Background(), f.path(lockName))
	if err != nil {
		return err
	}
	defer unlock()
	return work()
}

// claim marks f as ours, and clears what a killed save left.
func (f folder) claim() error {
	if err := f.locked(f.replayJournal); err != nil {
		return err
	}
	if err := f.clearStaging(); err != nil || exists(f.path(markerName)) {
		return err
	}
	// The marker is staged, since a partial file that a kill left in f would make it foreign.
	staging := f.path(stagingName)
	if err := os.Mkdir(staging, 0o777); err != nil {
		return err
	}
	if err := writeMarker(staging, nil); err != nil {
		return err
	}
	return cmp.Or(os.Rename(f.path(stagingName, markerName), f.path(markerName)), os.Remove(staging), syncFolder(string(f)))
}

func (f folder) save(write func(staging string) error) (err error) {
	defer func() {
		if clearing := f.clearStaging(); err == nil {
			err = clearing
		}
	}()
	staging := f.path(stagingName)
	if err := os.Mkdir(staging, 0o777); err != nil {
		return err
	}
	// This rename fails out of a mount point and into a parent that cannot be written:
	// just where an exchange would.
	if sameOwner(staging, string(f)) && os.Rename(staging, f.sibling()) == nil {
		staging = f.sibling()
	}
	if err := write(staging); err != nil {
		return err
	}
	if err := seal(staging); err != nil {
		return err
	}
	return f.locked(func() error { return f.commit(staging) })
}

func (f folder) commit(staging string) error {
	if staging == f.sibling() && f.tryExchange() {
		return syncFolder(filepath.Dir(staging))
	}
	if err := os.Rename(staging, f.path(journalName)); err != nil {
		return err
	}
	return f.replayJournal()
}

// sibling is the staging folder beside f. After an exchange it is the old destination.
func (f folder) sibling() string {
	return filepath.Join(filepath.Dir(string(f)), "."+filepath.Base(string(f))+stagingName)
}

// tryExchange trades f for its sibling, if that is possible and disturbs nobody.
func (f folder) tryExchange() bool {
	info, err := os.Stat(string(f))
	if err != nil || isWorkingFolder(info) {
		return false
	}
	if others, err := unlisted(string(f)); err != nil || len(others) > 0 {
		return false
	}
	// The links keep each lock one file across the exchange.
	return os.Link(f.path(lockName), filepath.Join(f.sibling(), lockName)) == nil &&
		os.Link(f.path(holdName), filepath.Join(f.sibling(), holdName)) == nil &&
		os.Chmod(f.sibling(), info.Mode()) == nil &&
		exchange(f.sibling(), string(f)) == nil
}

// clearStaging removes what is left of an unfinished save, or of the save before an exchange.
func (f folder) clearStaging() error {
	if err := os.RemoveAll(f.path(stagingName)); err != nil {
		return err
	}
	sibling := f.sibling()
	if !sameOwner(sibling, string(f)) {
		return nil
	}
	if exists(filepath.Join(sibling, markerName)) {
		// The user may have added a file in the instant before the exchange.
		others, err := unlisted(sibling)
		if err != nil {
			return err
		}
		for _, name := range others {
			if err := cmp.Or(f.makeRoom(name), os.Rename(filepath.Join(sibling, name), freeName(f.path(name)))); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(sibling)
}

// replayJournal moves a committed save into place, and can be repeated from any point. All the
// old files leave before a new one arrives, and the marker moves last.
func (f folder) replayJournal() error {
	journal := f.path(journalName)
	files, err := readMarker(journal)
	if errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(journal)
	}
	if err != nil {
		return err
	}
	if err := syncFolder(string(f)); err != nil { // the commit must be durable before anything is undone
		return err
	}
	if err := f.retireOldFiles(files); err != nil {
		return err
	}
	for _, name := range files {
		if err := f.moveIn(name); err != nil {
			return err
		}
	}
	if err := cmp.Or(syncSubfolders(string(f), files), syncFolder(string(f))); err != nil {
		return err
	}
	if err := os.Rename(f.path(journalName, markerName), f.path(markerName)); err != nil {
		return err
	}
	if err := syncFolder(string(f)); err != nil {
		return err
	}
	return os.RemoveAll(journal)
}

func (f folder) retireOldFiles(newFiles []string) error {
	oldFiles, err := readMarker(string(f))
	if err != nil {
		return err
	}
	for i, name := range oldFiles {
		arrived := slices.Contains(newFiles, name) && !exists(f.path(journalName, name))
		sub, _, nested := strings.Cut(name, "/")
		if arrived || nested && !isFolder(f.path(sub)) || !isRegular(f.path(name)) {
			continue
		}
		// Deleting a large file is slow, so it is put off, unless a full disk refuses the rename.
		if os.Rename(f.path(name), f.path(journalName, fmt.Sprint(ownPrefix, i))) != nil {
			if err := os.Remove(f.path(name)); err != nil {
				return err
			}
		}
		if nested {
			_ = os.Remove(f.path(sub)) // it stays while it has other files
		}
	}
	return nil
}

// isFolder is false for a link, through which a save must not reach.
func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// makeRoom makes the folder that a name lies in, moving aside anything else of the user's that has its name.
func (f folder) makeRoom(name string) error {
	sub, _, nested := strings.Cut(name, "/")
	if !nested || isFolder(f.path(sub)) {
		return nil
	}
	if exists(f.path(sub)) {
		if err := os.Rename(f.path(sub), freeName(f.path(sub))); err != nil {
			return err
		}
	}
	return os.Mkdir(f.path(sub), 0o777)
}

func (f folder) moveIn(name string) error {
	from, to := f.path(journalName, name), f.path(name)
	if !exists(from) {
		return nil
	}
	if err := f.makeRoom(name); err != nil {
		return err
	}
	if exists(to) { // ours have left, so this is the user's
		if err := os.Rename(to, freeName(to)); err != nil {
			return err
		}
	}
	return os.Rename(from, to)
}
