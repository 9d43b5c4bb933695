package manual

import (
	"fmt"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// problems returns all that is wrong with a page, short of running its programs.
func (l *library) problems(p page) (found []string) {
	var expressions []passage
	prose := slices.Clone(p.prose)
	if filepath.Base(p.path) == "pytorch.md" {
		// PyTorch has packages nn and optim too.
		prose = slices.DeleteFunc(prose, func(line passage) bool { return strings.HasPrefix(line.text, "|") })
		prose = append(prose, p.column("Difference")...)
		for _, span := range matches(codeSpan, p.column("Slate")...) {
			if token.IsIdentifier(span.text) {
				span.text = "x." + span.text
			} else if pkg, member, _ := strings.Cut(span.text, "."); l.has(pkg, member) {
				continue // a type or a generic function is no expression
			}
			expressions = append(expressions, span)
		}
		if len(expressions) == 0 {
			found = append(found, p.path+": no table has a column for Slate")
		}
	}
	for _, err := range l.compile(p, expressions) {
		found = append(found, err.Error())
	}
	for _, name := range l.unknownNames(prose) {
		found = append(found, fmt.Sprintf("%s:%d: there is no %s", p.path, name.line, name.text))
	}
	for _, target := range p.brokenLinks() {
		found = append(found, fmt.Sprintf("%s:%d: the link to %s leads nowhere", p.path, target.line, target.text))
	}
	return found
}

func TestManual(t *testing.T) {
	l := loadLibrary(t)
	for _, p := range pages(t) {
		t.Run(filepath.Base(p.path), func(t *testing.T) {
			for _, problem := range l.problems(p) {
				t.Error(problem)
			}
			for _, b := range p.blocks {
				if b.output != nil && !testing.Short() {
					l.runProgram(t, b)
				}
			}
		})
	}
}

func (l *library) runProgram(t *testing.T, b block) {
	dir := t.TempDir()
	source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "main.exe")
	if err := os.WriteFile(source, []byte(b.text), 0o666); err != nil {
		t.Fatal(err)
	}
	run(t, l.root, "go", "build", "-o", program, source)
	if got := run(t, dir, program); got != *b.output {
		t.Errorf("the program at line %d printed\n%s\nand the page says\n%s", b.line, got, *b.output)
	}
}

func TestMistakesAreFound(t *testing.T) {
	l := loadLibrary(t)
	code := func(text string) string { return "```go\n" + text + "\n```\n" }
	table := "| PyTorch | Slate |\n|---|---|\n| `nn.Module` | `Add`, `tensor.Item`, `x.Sort(0, tensor.Ascending)` |\n"
	good := table + code("z := x.Exp()") + code("return z.Backward()") + "<!-- go\nvar model int\n-->\n" + code("model++") + "# A b\n[a](#a-b)\n"
	for mistake, want := range map[string]string{
		"":                                     "",
		code("x.Add(2)"):                       "pytorch.md:19: cannot use 2",
		code("x.Add("):                         "in argument list",
		code("func f() { unknown() }"):         "undefined: unknown",
		code("package main\nvar _ = fmt.Scan"): "undefined: fmt",
		"`tensor.Gone(x)`":                     "there is no tensor.Gone",
		"[a](gone.md)":                         "gone.md leads nowhere",
		"[a](tutorial.md#gone)":                "#gone leads nowhere",
		table + "| `a` | `Gone` |":             "x.Gone undefined",
		table + "| `a` | `nn.Gone` |":          "undefined: nn.Gone",
		table + "| `a` | `x.TopK(1)` |":        "not enough arguments",
	} {
		got := strings.Join(l.problems(parsePage(filepath.Join(l.root, "docs", "pytorch.md"), good+mistake)), "\n")
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q gave %q, want %q", mistake, got, want)
		}
	}
}
