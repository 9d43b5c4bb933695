//go:build amd64 || arm64

package dynlib

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

func touch(t *testing.T, elem ...string) string {
	t.Helper()
	path := filepath.Join(elem...)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("not a library"), 0o700)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOpenLocatesAndCalls(t *testing.T) {
	lib, err := Open(Spec{Title: "C", Files: []string{"libslate-absent.so", "libc.so.6"}})
	if err != nil {
		t.Fatal(err)
	}
	if !filepath.IsAbs(lib.Path) || !exists(lib.Path) {
		t.Errorf("the path is %q", lib.Path)
	}
	var strdup, free Func
	if err := lib.Bind(map[string]*Func{"strdup": &strdup, "free": &free}); err != nil {
		t.Fatal(err)
	}
	text := strdup.Call(uintptr(unsafe.Pointer(CString("naïve"))))
	defer free.Call(text)
	if got := GoString(text); got != "naïve" {
		t.Errorf("got %q", got)
	}
	if err := lib.Bind(map[string]*Func{"slate_absent": &free}); err == nil || !strings.Contains(err.Error(), "too old to have slate_absent") {
		t.Errorf("got %v for a missing function", err)
	}
}

func TestSearchOrder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "odd [name]")
	const best, second = "libslate-test.so.13", "libslate-test.so.12"
	touch(t, root, "path", "bin", "python3")
	t.Setenv("SLATE_PYTHON", "")
	for variable, folder := range map[string]string{
		PathVariable: "own", "CUDA_HOME": "toolkit", "CONDA_PREFIX": "conda", "VIRTUAL_ENV": "venv", "PATH": "path/bin", "HOME": "home",
	} {
		t.Setenv(variable, filepath.Join(root, folder))
	}
	want := []string{
		touch(t, root, "launcher", second),
		touch(t, root, "own", second),
		best,
		touch(t, root, "conda/lib", best),
		touch(t, root, "venv/lib/python3.12/site-packages/nvidia/cu13/lib", best),
		touch(t, root, "path/lib/python3/dist-packages/nvidia/cudnn/lib", best),
		touch(t, root, "home/.local/lib/python3.11/site-packages/nvidia/cu13/lib", best),
		second,
		touch(t, root, "toolkit/lib64", second),
	}
	if got := slices.Collect(Spec{Files: []string{best, second}, Folders: []string{filepath.Join(root, "launcher")}}.candidates); !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestErrorsNameTheLibraryTheCauseAndTheCure(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(PathVariable, dir)
	spec := Spec{Title: "Test", Files: []string{"libslate-test.so"}, Cure: "install it"}
	_, err := Open(spec)
	if want := "Test (libslate-test.so) was not found: install it, or list its folder in SLATE_CUDA_PATH"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	broken := touch(t, dir, spec.Files[0])
	var missing *MissingError
	if _, err := Open(spec); !errors.As(err, &missing) || !strings.Contains(err.Error(), broken) {
		t.Errorf("got %v, want a MissingError that names %s", err, broken)
	}
}
