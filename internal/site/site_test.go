package site_test

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/site/testdata/library"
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
	if testing.Short() {
		t.Skip("it builds the package again")
	}
	for _, flag := range []string{"-trimpath", "-gcflags=github.com/slate/slate/...=-N -l"} {
		if output, err := exec.Command("go", "test", "-vet=off", "-short", flag).CombinedOutput(); err != nil {
			t.Errorf("with %s: %v\n%s", flag, err, output)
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
