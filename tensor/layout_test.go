package tensor_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/tensortest"
)

// An op may use what is public, what other ops declare, the files engine_api_*.go, and a tensor's
// layout, dtype and scope. The rest of Scope, the graph and the storages are the engine's.
func TestOpsTouchOnlyTheirInterface(t *testing.T) {
	names, err := filepath.Glob("*.go")
	tensortest.Must(t, err)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		if !hasPrefix(name, "doc.go", "scope", "engine_", "op_") {
			t.Errorf("the name of %s does not say whether it belongs to the scopes, the engine or the ops", name)
		}
		file, err := parser.ParseFile(positions, name, nil, 0)
		tensortest.Must(t, err)
		files = append(files, file)
	}
	// Without the imports the check reports errors, and still resolves this package's own names.
	info := types.Info{Uses: map[*ast.Ident]types.Object{}}
	pkg, _ := (&types.Config{Error: func(error) {}}).Check("tensor", positions, files, &info)
	checked := 0
	for use, object := range info.Uses {
		at, declared := positions.Position(use.Pos()), positions.Position(object.Pos()).Filename
		if !hasPrefix(at.Filename, "op_") || object.Pkg() != pkg || object.Exported() {
			continue
		}
		checked++
		ofHandle := declared == "scope_handle.go" && slices.Contains([]string{"l", "dtype", "scope"}, object.Name())
		if !ofHandle && !hasPrefix(declared, "op_", "engine_api_") {
			t.Errorf("%s uses %s, of %s", at, object.Name(), declared)
		}
	}
	if checked < 1000 {
		t.Errorf("only %d names were resolved", checked)
	}
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
