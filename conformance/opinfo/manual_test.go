package opinfo

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/testenv"
)

// row is a line of a table in the manual: what it says, and patterns for the entries that it says that of.
type row struct {
	text     string
	patterns []string
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

// table returns the rows under a heading, of which the last cell names entries.
func table(page, heading string) (rows []row) {
	_, section, _ := strings.Cut(page, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for line := range strings.Lines(section) {
		text, names, isRow := strings.Cut(line, " | ")
		r := row{text: text}
		for _, span := range codeSpan.FindAllStringSubmatch(names, -1) {
			r.patterns = append(r.patterns, span[1])
		}
		if isRow && r.patterns != nil {
			rows = append(rows, r)
		}
	}
	return rows
}

// covers reports whether a pattern of the manual, in which F is nn.functional, names an entry or the op that it is a variant of.
func covers(pattern, name string) bool {
	name = strings.Replace(name, "nn.functional.", "F.", 1)
	whole, _ := path.Match(pattern, name)
	variant, _ := path.Match(pattern+".*", name)
	return whole || variant
}

func (r row) covers(name string) bool {
	return slices.ContainsFunc(r.patterns, func(pattern string) bool { return covers(pattern, name) })
}

// checkManual holds docs/pytorch.md to what the replay found. Names has every entry of the database.
func checkManual(t *testing.T, names []string, outcomes map[string]outcome) {
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "pytorch.md"))
	testenv.Check(t, err)
	page := strings.ReplaceAll(string(text), "\r\n", "\n")
	matched, leftOut := 0, 0
	for _, o := range outcomes {
		matched, leftOut = matched+o.matched, leftOut+o.leftOut
	}
	t.Logf("%d samples matched, and %d were left out", matched, leftOut)
	count := fmt.Sprintf("Of its %d entries, %d are an op of Slate's and %d more are", len(names), len(own), len(composed))
	if !strings.Contains(page, count) {
		t.Errorf("the manual does not say %q", count)
	}
	checkDifferences(t, table(page, "Checked against PyTorch"), outcomes)
	checkMissing(t, table(page, "Not in Slate"), names)
}

// checkDifferences wants each reason for leaving a sample out in the manual, and no other.
func checkDifferences(t *testing.T, rows []row, outcomes map[string]outcome) {
	met := map[[2]string]bool{}
	for name, o := range outcomes {
		for phrase := range o.differences {
			i := slices.IndexFunc(rows, func(r row) bool { return strings.Contains(r.text, string(phrase)) && r.covers(name) })
			if i < 0 {
				t.Errorf("the manual does not give %q for %s", phrase, name)
				continue
			}
			for _, pattern := range rows[i].patterns {
				key := [2]string{rows[i].text, pattern}
				met[key] = met[key] || covers(pattern, name)
			}
		}
	}
	for _, r := range rows {
		for _, pattern := range r.patterns {
			if !met[[2]string{r.text, pattern}] {
				t.Errorf("no sample of %s was left out for %q", pattern, r.text)
			}
		}
	}
}

// checkMissing wants the manual to list just the entries that are not replayed, and none for which a tensor has a method.
func checkMissing(t *testing.T, rows []row, names []string) {
	methods := map[string]bool{}
	for m := range reflect.TypeFor[T]().Methods() {
		methods[strings.ToLower(m.Name)] = true
	}
	for _, name := range names {
		_, replayed := entries[name]
		switch listed := slices.ContainsFunc(rows, func(r row) bool { return r.covers(name) }); {
		case listed && replayed:
			t.Errorf("the manual says that %s is missing, but it is replayed", name)
		case !listed && !replayed:
			t.Errorf("%s is neither replayed nor listed as missing", name)
		case listed && methods[strings.ReplaceAll(strings.TrimPrefix(name, "nn.functional."), "_", "")]:
			t.Errorf("the manual says that %s is missing, but there is such a method: replay it", name)
		}
	}
	for _, r := range rows {
		for _, pattern := range r.patterns {
			if !slices.ContainsFunc(names, func(name string) bool { return covers(pattern, name) }) {
				t.Errorf("the manual lists %s, which is no entry", pattern)
			}
		}
	}
}
