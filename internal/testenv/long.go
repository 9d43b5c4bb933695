package testenv

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
)

// Race reports whether the race detector is on, under which a slow test should do less.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func inCI() bool { return os.Getenv("CI") == "true" }

// hurried reports whether the tests were asked to be brief, or run many times slower than usual.
func hurried() bool { return testing.Short() || Race() }

// Thorough reports whether the long tests run: with CI=true, but not under -short or the race detector.
// Otherwise a sweep tries a sample of its cases.
func Thorough() bool { return inCI() && !hurried() }

// Long skips a test that takes many seconds, unless the run is [Thorough].
func Long(t testing.TB) {
	t.Helper()
	if !Thorough() {
		t.Skip("a long test: it runs with CI=true, and without -short or -race")
	}
}

// Unhurried skips a test under -short and the race detector. It is for one that costs tenths of a second, and gives them nothing new to watch.
func Unhurried(t testing.TB) {
	t.Helper()
	if hurried() {
		t.Skip("it runs without -short or -race")
	}
}

// Cores holds a test, which is not parallel, to so many cores. It is for one that measures memory, since each core has its own workspace.
func Cores(t *testing.T, count int) {
	before := runtime.GOMAXPROCS(count)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}
