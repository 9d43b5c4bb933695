package console

import (
	"strings"
	"testing"
)

func TestWithoutATerminalOnlyMilestonesAndLinesShow(t *testing.T) {
	var out strings.Builder
	c := New(&out)
	c.Progress(1, 3, "first", true)
	c.Progress(2, 3, "second", false)
	c.Printf("a\tb\r\n%s", "\x1b[2J\u009b\xff")
	if got, want := out.String(), "first\na\tb\n\ufffd[2J\ufffd\ufffd\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCounts(t *testing.T) {
	for _, c := range [][2]string{{Count(999), "999"}, {Count(134_515_008), "134.5M"}} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
