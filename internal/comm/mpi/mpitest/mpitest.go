// Package mpitest runs tests as several ranks, under the real mpirun.
package mpitest

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slate/slate/internal/testenv"
)

// limit is far more than any job of the tests needs, so one that reaches it has hung.
const limit = 90 * time.Second

// Require ends the test, as testenv.Missing does, without Open MPI.
func Require(t testing.TB) {
	t.Helper()
	version, _ := exec.Command("mpirun", "--version").Output() // a failure leaves it empty
	if runtime.GOOS != "linux" || !regexp.MustCompile(`Open ?(MPI|RTE)`).Match(version) {
		testenv.Missing(t, "this needs Linux and Open MPI's mpirun: on Debian, apt install openmpi-bin")
	}
}

// Command returns a call of mpirun for a job of any size, after [Require].
// The test fails if the job is still running at the limit, however long the test itself takes.
func Command(t testing.TB, ranks int, args ...string) *exec.Cmd {
	t.Helper()
	Require(t)
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	cmd := Loopback(ctx, ranks, append([]string{"--oversubscribe", "--bind-to", "none"}, args...)...)
	var hung atomic.Bool
	stop := cmd.Cancel
	cmd.Cancel = func() error { // which is called only on a job that is running
		hung.Store(true)
		return stop()
	}
	t.Cleanup(func() {
		if hung.Load() {
			t.Errorf("the job did not end within %v", limit)
		}
		cancel()
	})
	return cmd
}

const testVariable = "SLATE_TEST_AS_RANK"

// IsRank reports whether this process was started by [Self].
func IsRank() bool { return os.Getenv(testVariable) != "" }

// Self runs the calling test again, alone, in each rank of a job, and returns all that the job printed.
func Self(t *testing.T, ranks int) (output string, err error) {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := Command(t, ranks, program, "-test.v", "-test.run", pattern)
	cmd.Env = append(cmd.Env, testVariable+"=1")
	text, err := cmd.CombinedOutput()
	return string(text), err
}
