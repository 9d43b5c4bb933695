package files

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const pollInterval = 20 * time.Millisecond

// Lock waits for the lock on the file at path, which it creates if need be. On a file system
// without locks, as some clusters have, it succeeds at once and excludes nobody.
//
// It is the kind of lock that Python's filelock takes. The system drops it when its process dies, so none is ever stale.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	lock := flock.New(path, flock.SetPermissions(0o666))
	_, err = lock.TryLockContext(ctx, pollInterval)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.ENOLCK) {
		return nil, fmt.Errorf("taking a lock: %w", err)
	}
	return func() { _ = lock.Close() }, nil
}
