package kernels_test

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// specialised holds every program that the test binary has prepared for a launch, by its listing.
var specialised sync.Map

func init() {
	ir.OnSpecialize = func(p *ir.Program) { specialised.Store(p.String(), p) }
}

// launched runs the library's ops on the CPU, and returns the programs that they used.
func launched(t *testing.T) (programs []*ir.Program) {
	for _, d := range []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16, dtype.Float16, dtype.Int64, dtype.Bool} {
		tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
			e := exercise{t, s, tensor.NewGenerator(1), d}
			if e.methods(); d.IsFloat() {
				e.functions()
				e.norms()
				e.layers()
				e.adapters()
				e.losses()
				e.generation()
				e.optimizers()
			}
		})
	}
	for _, p := range specialised.Range {
		programs = append(programs, p.(*ir.Program))
	}
	return programs
}

func TestEveryBuiltInKernelIsExercised(t *testing.T) {
	seen := map[string]bool{}
	for _, p := range launched(t) {
		seen[p.Name] = true
	}
	defined := definedKernels(t, ".", "../../optim")
	if defined["sum_along"] == "" || defined["cross_entropy"] == "" || defined["adamw"] == "" {
		t.Fatalf("the search for definitions found only %v", defined)
	}
	for name, where := range defined {
		if !seen[name] {
			t.Errorf("kernel %q (%s) was never launched, so NVRTC never sees it: use it in exercise_test.go", name, where)
		}
	}
}

func TestNVRTCCompilesEveryBuiltInKernel(t *testing.T) {
	cudatest.RequireNVRTC(t)
	programs := covering(t, launched(t))
	queue := make(chan *ir.Program)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for p := range queue {
				cudatest.Compile(t, p)
			}
		})
	}
	for _, p := range programs {
		queue <- p
	}
	close(queue)
	workers.Wait()
	t.Logf("compiled %d programs", len(programs))
}

// numbering matches the names of values and operands, and constants.
var numbering = regexp.MustCompile(`\b([vtcs]|size)\d+\w*|\b\d[\w.+-]*`)

// covering leaves out each program whose lines of CUDA, but for their numbering, all stand in others of its name.
func covering(t *testing.T, programs []*ir.Program) (kept []*ir.Program) {
	sources := map[*ir.Program]string{}
	for _, p := range programs {
		source, err := codegen.Source(p)
		tensortest.Must(t, err)
		sources[p] = numbering.ReplaceAllString(source, "")
	}
	slices.SortFunc(programs, func(a, b *ir.Program) int {
		return cmp.Or(len(sources[b])-len(sources[a]), strings.Compare(sources[a], sources[b]))
	})
	seen := map[[2]string]bool{}
	for _, p := range programs {
		before := len(seen)
		for line := range strings.Lines(sources[p]) {
			seen[[2]string{p.Name, strings.TrimSpace(line)}] = true
		}
		if len(seen) > before {
			kept = append(kept, p)
		}
	}
	return kept
}

// definedKernels returns where each kernel in the folders' source is named. A name is the literal
// first argument of kernel.New, or of a function of the package's own that is given a definition
// or initialises a variable of the package.
func definedKernels(t *testing.T, folders ...string) map[string]string {
	names, files := map[string]string{}, token.NewFileSet()
	for _, folder := range folders {
		paths, err := filepath.Glob(filepath.Join(folder, "*.go"))
		tensortest.Must(t, err)
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			tensortest.Must(t, err)
			for _, decl := range file.Decls {
				_, inFunction := decl.(*ast.FuncDecl)
				for node := range ast.Preorder(decl) {
					if name, ok := kernelName(node, inFunction); ok {
						names[name] = files.Position(node.Pos()).String()
					}
				}
			}
		}
	}
	return names
}

func kernelName(node ast.Node, inFunction bool) (string, bool) {
	call, ok := node.(*ast.CallExpr)
	if !ok || len(call.Args) < 2 {
		return "", false
	}
	literal, ok := call.Args[0].(*ast.BasicLit)
	if !ok {
		return "", false
	}
	switch f := call.Fun.(type) {
	case *ast.SelectorExpr:
		ok = f.Sel.Name == "New"
	default:
		_, defines := call.Args[len(call.Args)-1].(*ast.FuncLit)
		ok = defines || !inFunction
	}
	name, err := strconv.Unquote(literal.Value)
	return name, ok && err == nil
}
