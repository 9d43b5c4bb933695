package savedir

import (
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

func exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
}

// sameOwner reports whether a and b are folders, not links, of one user and group.
// Only then can one stand in for the other.
func sameOwner(a, b string) bool {
	var x, y unix.Stat_t
	return unix.Lstat(a, &x) == nil && unix.Lstat(b, &y) == nil &&
		x.Mode&unix.S_IFMT == unix.S_IFDIR && x.Uid == y.Uid && x.Gid == y.Gid
}

// isWorkingFolder reports whether a process that we can see, such as the user's shell, works
// in dir. An exchange would leave it in a deleted folder.
func isWorkingFolder(dir os.FileInfo) bool {
	processes, _ := os.ReadDir("/proc")
	paths := []string{"."}
	for _, process := range processes {
		// Reading the link first spares a stat of other folders, which a dead mount would block.
		if path, err := os.Readlink(filepath.Join("/proc", process.Name(), "cwd")); err == nil && filepath.Base(path) == dir.Name() {
			paths = append(paths, path)
		}
	}
	return slices.ContainsFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && os.SameFile(info, dir)
	})
}
