// Package testenv finds what some tests need beyond Go. Where it is missing they skip
// with the reason, except in CI, which installs it all: there they fail.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Missing ends a test that cannot run here.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if inCI() {
		t.Fatalf("CI must provide what this test needs: %s", reason)
	}
	t.Skip(reason)
}

// Python returns an interpreter that has the packages in .ci/requirements.txt.
// Naming one in $SLATE_PYTHON asks for the tests that need it, so they are not [Long].
func Python(t testing.TB) string {
	t.Helper()
	if hurried() {
		t.Skip("Python is too slow for -short and -race")
	}
	python := os.Getenv("SLATE_PYTHON")
	if python == "" {
		Missing(t, "set SLATE_PYTHON to a Python with the packages in .ci/requirements.txt")
	}
	return python
}

// Root returns the folder of the module's go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			Missing(t, "the test is not running inside a checkout")
		}
		dir = filepath.Dir(dir)
	}
}

// Shared returns the path of test data in the folder "shared" beside the checkout, or in $SLATE_SHARED.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("SLATE_SHARED")
	if dir == "" {
		dir = filepath.Join(Root(t), "..", "shared")
	}
	path := filepath.Join(append([]string{dir}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "no test data at "+path)
	}
	return path
}
