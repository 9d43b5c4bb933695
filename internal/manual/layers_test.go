package manual

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/testenv"
)

const module = "github.com/slate/slate/"

// importsOf returns each package of the module, with those of the module that it imports on any platform, tests apart.
func importsOf(t *testing.T, tree fs.FS) map[string][]string {
	imports := map[string][]string{}
	testenv.Check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			_, noModule := fs.Stat(tree, name+"/go.mod")
			if noModule == nil || entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._") {
				return fs.SkipDir
			}
			return nil
		}
		if path.Ext(name) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, testenv.Must(fs.ReadFile(tree, name)), parser.ImportsOnly)
		if err != nil {
			return err
		}
		pkg := path.Dir(name)
		own := imports[pkg]
		for _, spec := range file.Imports {
			other, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if ours && !strings.HasSuffix(name, "_test.go") && !slices.Contains(own, other) {
				own = append(own, other)
			}
		}
		imports[pkg] = own
		return nil
	}))
	return imports
}

// layersOf returns the packages in a page's table, in order.
func layersOf(p page) (order []string) {
	for _, name := range matches(codeSpan, p.column("Packages")...) {
		order = append(order, name.text)
	}
	return order
}

func layerProblems(order []string, imports map[string][]string) (problems []string) {
	for i, pkg := range order {
		if _, exists := imports[pkg]; !exists {
			problems = append(problems, "there is no package "+pkg)
		} else if slices.Index(order, pkg) < i {
			problems = append(problems, pkg+" is listed twice")
		}
	}
	for _, pkg := range slices.Sorted(maps.Keys(imports)) {
		place := slices.Index(order, pkg)
		if place < 0 {
			problems = append(problems, pkg+" is not listed")
			continue
		}
		for _, other := range imports[pkg] {
			if slices.Contains(order[:place], other) {
				problems = append(problems, fmt.Sprintf("%s imports %s, which is listed before it", pkg, other))
			}
		}
	}
	return problems
}

func TestImportsPointDownTheTableOfLayers(t *testing.T) {
	const name = "docs/architecture.md"
	tree := os.DirFS(testenv.Root(t))
	order := layersOf(parsePage(name, string(testenv.Must(fs.ReadFile(tree, name)))))
	for _, problem := range layerProblems(order, importsOf(t, tree)) {
		t.Errorf("the table of packages in %s: %s", name, problem)
	}
}

func TestMistakesInTheLayersAreFound(t *testing.T) {
	imports := map[string][]string{"cmd/a": {"b"}, "b": {"b/c"}, "b/c": nil}
	for listed, want := range map[string]string{
		"`cmd/a`, `b`, `b/c`":           "",
		"`cmd/a`, `b`":                  "b/c is not listed",
		"`cmd/a`, `b/c`, `b`":           "b imports b/c, which is listed before it",
		"`cmd/a`, `b`, `b/c`, `b/gone`": "there is no package b/gone",
		"`cmd/a`, `b`, `b/c`, `b/c`":    "b/c is listed twice",
	} {
		order := layersOf(parsePage("", "| Job | Packages |\n|---|---|\n| All | "+listed+" |\n"))
		if got := strings.Join(layerProblems(order, imports), "\n"); got != want {
			t.Errorf("%s gave %q, want %q", listed, got, want)
		}
	}
}
