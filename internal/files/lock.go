package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const pollInterval = 20 * time.Millisecond

// ErrLocked is [TryLock]'s answer when another has the lock.
var ErrLocked = errors.New("another process has the lock")

// Lock waits for the lock on the file at path, which it creates if need be. On a file system
// without locks, as some clusters have, it succeeds at once and excludes nobody.
//
// It is the kind of lock that Python's filelock takes. The system drops it when its process dies, so none is ever stale.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	return lock(path, func(l *flock.Flock) (bool, error) { return l.TryLockContext(ctx, pollInterval) })
}

// RLock is [Lock] for readers, who do not exclude each other.
func RLock(ctx context.Context, path string) (unlock func(), err error) {
	return lock(path, func(l *flock.Flock) (bool, error) { return l.TryRLockContext(ctx, pollInterval) })
}

// TryLock is [Lock] with no waiting.
func TryLock(path string) (unlock func(), err error) { return lock(path, (*flock.Flock).TryLock) }

func lock(path string, take func(*flock.Flock) (bool, error)) (unlock func(), err error) {
	for {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe would block
			return nil, fmt.Errorf("the lock %s is not a regular file: remove it", path)
		}
		l := flock.New(path, flock.SetPermissions(0o666))
		unlock = func() { _ = l.Close() }
		switch taken, err := take(l); {
		case errors.Is(err, errors.ErrUnsupported), errors.Is(err, syscall.ENOLCK):
			return unlock, nil
		case err != nil:
			return nil, fmt.Errorf("taking a lock: %w", err)
		case !taken:
			return nil, ErrLocked
		case !wasRemoved(l):
			return unlock, nil
		}
		unlock()
	}
}

// wasRemoved reports whether the file lost its name before it was locked, so that its lock excludes nobody.
func wasRemoved(l *flock.Flock) bool {
	locked, err := l.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(l.Path())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(locked, named)
}
