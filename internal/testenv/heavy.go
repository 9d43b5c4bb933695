package testenv

import (
	"runtime/debug"
	"slices"
	"testing"
)

// Heavy skips a test that takes many seconds, under -short and under the race detector.
func Heavy(t testing.TB) {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	if testing.Short() || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("too slow for -short and -race")
	}
}
