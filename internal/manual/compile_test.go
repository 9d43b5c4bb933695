package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/testenv"
)

// givenVariables need no declaration, though a page may have its own.
var givenVariables = map[string]string{
	"s": "*tensor.Scope", "g": "*tensor.Generator", "x": "*tensor.Tensor", "y": "*tensor.Tensor", "loss": "*tensor.Tensor",
	"p": "*tensor.Param", "model": "nn.Layer", "opt": "*optim.Optimizer", "device": "tensor.Device", "err": "error",
}

// otherPackages may be used without an import, as the module's public packages may.
var otherPackages = []string{
	"bytes", "context", "errors", "fmt", "io", "log", "maps", "math", "net/http", "os",
	"slices", "strings", "sync", "testing", "time", "gonum.org/v1/gonum/mat",
}

// library is what the manual's code is compiled against.
type library struct {
	root     string
	files    *token.FileSet
	importer types.Importer
	public   map[string]*types.Package // the module's own, by name
}

func loadLibrary(t *testing.T) *library {
	l := &library{root: testenv.Root(t), files: token.NewFileSet(), public: map[string]*types.Package{}}
	paths := strings.Fields(run(t, l.root, "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."))
	exports := map[string]string{}
	compile := func(paths ...string) {
		for line := range strings.Lines(run(t, l.root, "go", append([]string{"list", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}"}, paths...)...)) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			exports[fields[0]] = fields[1]
			_, _ = os.ReadDir(fields[2]) // so that go test does not reuse a result after the package has changed
		}
	}
	l.importer = importer.ForCompiler(l.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			compile(path)
		}
		return os.Open(exports[path])
	})
	paths = slices.DeleteFunc(paths, func(path string) bool {
		return strings.Contains(path, "/internal/") || strings.Contains(path, "/examples/")
	})
	compile(slices.Concat(paths, otherPackages)...)
	for _, path := range paths {
		pkg, err := l.importer.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		l.public[pkg.Name()] = pkg
	}
	return l
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &complaints)
	}
	return string(out)
}

var packageClause = regexp.MustCompile(`(?m)^package \w+`)

// located returns code with a directive that makes errors name its place on the page.
func located(p page, code passage) string {
	return fmt.Sprintf("\n//line %s:%d\n%s", p.path, code.line, code.text)
}

// compile checks the types of all the Go on a page, and of expressions, which see its declarations.
func (l *library) compile(p page, expressions []passage) (problems []error) {
	var declarations, statements strings.Builder
	depth := 0
	for _, b := range p.blocks {
		code := located(p, b.passage)
		if packageClause.MatchString(b.text) {
			problems = append(problems, l.check(code, func(types.Error) bool { return false })...)
		} else if _, err := parser.ParseFile(l.files, "", "package p"+code, 0); err == nil {
			declarations.WriteString(code)
		} else {
			statements.WriteString("{" + code)
			depth++
		}
	}
	var calls strings.Builder
	for _, e := range expressions {
		calls.WriteString(located(p, e) + "\n")
	}
	source := "package page\n" + l.imports() + declarations.String() +
		"\nfunc _() error {\n" + statements.String() + strings.Repeat("}", depth) + "\nreturn nil\n}\n" +
		"func _() {" + calls.String() + "}\n"
	for name, of := range givenVariables {
		source += fmt.Sprintln("var", name, of)
	}
	return append(problems, l.check(source, excusable)...)
}

// excusable is what a fragment may do and a program may not.
func excusable(err types.Error) bool {
	// The given variables come last, so a page's own declaration is the one that counts.
	name, redeclared := strings.CutSuffix(err.Msg, " redeclared in this block")
	if redeclared {
		return givenVariables[name] != ""
	}
	return strings.Contains(err.Msg, "not used") || strings.Contains(err.Msg, "missing function body") || strings.HasPrefix(err.Msg, "\t")
}

func (l *library) imports() string {
	var text strings.Builder
	for _, pkg := range l.public {
		fmt.Fprintf(&text, "import %q\n", pkg.Path())
	}
	for _, other := range otherPackages {
		fmt.Fprintf(&text, "import %q\n", other)
	}
	return text.String()
}

func (l *library) check(source string, excuse func(types.Error) bool) (problems []error) {
	file, err := parser.ParseFile(l.files, "page.go", source, 0)
	if err != nil {
		return []error{err}
	}
	config := types.Config{Importer: l.importer, Error: func(err error) {
		if typeErr, ok := errors.AsType[types.Error](err); !ok || !excuse(typeErr) {
			problems = append(problems, err)
		}
	}}
	_, _ = config.Check("page", l.files, []*ast.File{file}, nil) // every error has gone to config.Error
	return problems
}

var qualified = regexp.MustCompile(`(?:^|[^\w./])([a-z]+\.[A-Z]\w*)`)

// unknownNames returns each name such as tensor.Run, in backquotes in passages, that its package lacks.
func (l *library) unknownNames(passages []passage) (unknown []passage) {
	for _, name := range matches(qualified, matches(codeSpan, passages...)...) {
		pkg, member, _ := strings.Cut(name.text, ".")
		if l.public[pkg] != nil && !l.has(pkg, member) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}

func (l *library) has(pkg, member string) bool {
	return l.public[pkg] != nil && l.public[pkg].Scope().Lookup(member) != nil
}
