package savedir

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/slate/slate/internal/testenv"
)

func TestExchangesUnlessAProcessWorksThere(t *testing.T) {
	if err := exchange(t.TempDir(), t.TempDir()); err != nil {
		testenv.Missing(t, "this file system cannot exchange folders: "+err.Error())
	}
	dir := t.TempDir()
	replaced := func(n int) bool {
		before := testenv.Must(os.Stat(dir))
		testenv.Check(t, save(dir, numbered(n)))
		wantSave(t, dir, n)
		return !os.SameFile(before, testenv.Must(os.Stat(dir)))
	}
	if !replaced(1) {
		t.Error("the save did not use an exchange")
	}
	shell := exec.Command("cat")
	shell.Dir = dir
	input := testenv.Must(shell.StdinPipe())
	testenv.Check(t, shell.Start())
	if replaced(2) {
		t.Error("the process was left in a deleted folder")
	}
	testenv.Check(t, errors.Join(input.Close(), shell.Wait()))
}

func TestFileAddedJustBeforeAnExchangeComesBack(t *testing.T) {
	f := folder(t.TempDir())
	testenv.Check(t, save(string(f), numbered(1)))
	put(t, f.path("late"), "mine")
	testenv.Check(t, os.Rename(string(f), f.sibling()))
	testenv.Check(t, save(string(f), numbered(2)))
	wantSave(t, string(f), 2, "late")
}

// TestFullDisk saves on a small file system, at its mount point and below it.
// Without the right to mount one, a limit on the size of files stands in.
func TestFullDisk(t *testing.T) {
	const room = 256 << 10
	volume, full := t.TempDir(), unix.ENOSPC
	if err := unix.Mount("tmpfs", volume, "tmpfs", 0, "size=256k"); err == nil {
		defer func() { testenv.Check(t, unix.Unmount(volume, 0)) }()
	} else {
		t.Logf("limiting the size of files, since mounting failed: %v", err)
		var limit unix.Rlimit
		testenv.Check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
		testenv.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 16 * room, Max: limit.Max}))
		defer func() { testenv.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit)) }()
		full = unix.EFBIG
	}
	for _, dir := range []string{volume, filepath.Join(volume, "below")} {
		testenv.Check(t, save(dir, numbered(1)))
		err := save(dir, func(staging string) error {
			return os.WriteFile(filepath.Join(staging, "a"), make([]byte, 17*room), 0o666)
		})
		if !errors.Is(err, full) {
			t.Errorf("got %v, want %v", err, full)
		}
		wantSave(t, dir, 1)
		testenv.Check(t, save(dir, numbered(2)))
		wantSave(t, dir, 2)
	}
}

func TestCheckFindsAFolderThatTakesNoData(t *testing.T) {
	// The limit below would also break the log that go test keeps, so it is set in a child.
	const inChild = "SAVEDIR_TEST_LIMITED"
	if os.Getenv(inChild) == "" {
		t.Setenv(inChild, "1")
		if output, err := exec.Command(testenv.Must(os.Executable()), "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		return
	}
	dir := t.TempDir()
	testenv.Check(t, save(dir, numbered(1)))
	// Unlike a folder's mode, this limit binds root too.
	var limit unix.Rlimit
	testenv.Check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	testenv.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Max: limit.Max}))
	checked, claimed := check(dir), claim(dir)
	testenv.Check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &limit))
	testenv.WantError(t, checked, "cannot save")
	testenv.WantError(t, claimed, "cannot save")
	wantSave(t, dir, 1)
}
