package testenv

import (
	"runtime/debug"
	"slices"
	"testing"
)

// Race reports whether the race detector is on, under which a long test should do less.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Heavy skips a test that takes many seconds, under -short and under the race detector.
func Heavy(t testing.TB) {
	t.Helper()
	if testing.Short() || Race() {
		t.Skip("too slow for -short and -race")
	}
}
