package site_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/site/testdata/library"
	"github.com/slate/slate/internal/testenv"
)

// line returns the position of its caller.
func line() string {
	_, _, n, _ := runtime.Caller(1)
	return fmt.Sprintf("site_test.go:%d", n)
}

func inlinedUser() site.Site { return library.Inlined() }

var inlinedUserLine = func() string {
	_, _, n, _ := runtime.Caller(0)
	return fmt.Sprintf("site_test.go:%d", n-3)
}()

func TestHereIsTheInnermostLineOfTheUser(t *testing.T) {
	check := func(got site.Site, want string) {
		t.Helper()
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for range 2 { // the second time from the cache
		check(site.Here(), line())
		check(library.Inlined(), line())
		check(library.Deep(3), line())
		check(library.Deep(30), line())
		check(library.Deferred(), line())
		check(inlinedUser(), inlinedUserLine)
		library.Callback(func() {
			check(library.Deep(1), line())
		})
		check(library.Deep(500), "unknown line")
		check(library.Alone(), "unknown line")
	}
}

func TestHereHoldsUnderOtherBuildFlags(t *testing.T) {
	testenv.Long(t)
	for _, flag := range []string{"-trimpath", "-gcflags=github.com/slate/slate/...=-N -l"} {
		if output, err := exec.Command("go", "test", "-vet=off", "-short", flag).CombinedOutput(); err != nil {
			t.Errorf("with %s: %v\n%s", flag, err, output)
		}
	}
}

func TestAProgramIsShownItsOwnLines(t *testing.T) {
	testenv.Long(t)
	// The same program in a module of its own, whose path lets it import these internal packages.
	outside := t.TempDir()
	testenv.Check(t, os.CopyFS(outside, os.DirFS("testdata/program")))
	const slate = "github.com/slate/slate"
	module := fmt.Sprintf("module %s/internal/site/outside\ngo 1.26.0\nrequire %[1]s v0.0.0\nreplace %[1]s => %q\n", slate, testenv.Root(t))
	testenv.Check(t, os.WriteFile(filepath.Join(outside, "go.mod"), []byte(module), 0o666))

	for _, c := range []struct{ dir, args, want string }{
		{".", "./testdata/program", "main.go part.go application.go "},
		{".", "-trimpath ./testdata/program", "main.go part.go application.go "},
		{".", "testdata/program/main.go", "main.go main.go main.go "},
		{outside, ".", "main.go main.go main.go "},
	} {
		cmd := exec.Command("go", append([]string{"run"}, strings.Fields(c.args)...)...)
		cmd.Dir = c.dir
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != c.want {
			t.Errorf("go run %s in %s printed %q (%v), want %q", c.args, c.dir, got, err, c.want)
		}
	}
}

func TestAStackListsOnlyTheUsersFrames(t *testing.T) {
	var stack site.Stack
	var inner string
	library.Callback(func() { stack, inner = site.Trace(), line() })
	text := stack.String()
	if strings.Count(text, inner) != 2 || strings.Contains(text, "library.go") {
		t.Errorf("got\n%s", text)
	}
}

func TestHereAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, func() { library.Deep(3) }); n != 0 && runtime.GOARCH == "amd64" {
		t.Errorf("%v allocations", n)
	}
}
