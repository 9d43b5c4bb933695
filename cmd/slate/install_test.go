package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
)

const module = "github.com/slate/slate"

// quickBuild spares the optimiser, in the packages that no build cache holds.
var quickBuild = []string{"-ldflags=-s -w", "-gcflags=" + module + "/...=-N -l -dwarf=false"}

// shell runs programs in a folder, with more variables.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (sh shell) run(program string, args ...string) string {
	sh.Helper()
	var errs strings.Builder
	cmd := exec.CommandContext(sh.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = sh.dir, append(os.Environ(), sh.env...), &errs
	out, err := cmd.Output()
	if err != nil {
		sh.Fatalf("%s %v: %v\n%s%s", program, args, err, out, &errs)
	}
	return strings.TrimSpace(string(out))
}

func requireGit(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		testenv.Missing(t, "git is not installed")
	}
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

// TestUseFromOutside gets the working tree as others would: by version, from a git URL, with no cgo.
// Its dependencies come from the module cache, so nothing is downloaded.
func TestUseFromOutside(t *testing.T) {
	testenv.Long(t)
	requireGit(t)
	repository, home, root := t.TempDir(), t.TempDir(), testenv.Root(t)
	git := shell{t, repository, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_DIR=" + repository, "GIT_WORK_TREE=" + root}}
	git.run("git", "init", "--quiet")
	git.run("git", "add", "--all", root)
	git.run("git", words("-c user.name=test -c user.email=test@example.com commit --quiet --message snapshot")...)
	git.run("git", "tag", "v0.0.1")

	// With a new module cache, installing would compile every dependency again. So it only fetches, and plans the
	// build, which finds any package or embedded file that is missing.
	downloads := filepath.Join(shell{t, root, nil}.run("go", "env", "GOMODCACHE"), "cache", "download")
	common := []string{"CGO_ENABLED=0", "GOWORK=off", "GOSUMDB=off", "GOBIN=" + home}
	shell{t, t.TempDir(), append(common,
		"GOFLAGS=-modcacherw", "GOMODCACHE="+filepath.Join(home, "modules"),
		"GOPROXY="+fileURL(downloads), "GONOPROXY="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url."+fileURL(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
	)}.run("go", "install", "-n", module+"/cmd/slate@v0.0.1")

	// A program is then built on what it fetched, beside the dependencies that the build cache knows.
	user := shell{t, t.TempDir(), append(common, "GOPROXY=off", "GOFLAGS=-mod=mod "+os.Getenv("GOFLAGS"))}
	tensortest.Must(t, os.CopyFS(user.dir, os.DirFS("testdata/example")))
	user.run("go", "mod", "init", "example")
	user.run("go", "mod", "edit", "-require", module+"@v0.0.1", "-replace", module+"="+filepath.Join(home, "modules", module+"@v0.0.1"))
	user.run("go", append(words("install"), quickBuild...)...)
	if got, want := user.run(filepath.Join(home, "example")), "[69.14 256.98 1208.57 7053.88]\ntrue"; got != want {
		t.Errorf("the example prints %q, want %q", got, want)
	}
	compiled := user.run("go", "list", "-deps", ".")
	for _, heavy := range words("kong progressbar rapid parquet yaml") {
		if strings.Contains(compiled, heavy) {
			t.Errorf("importing tensor compiles %s in", heavy)
		}
	}
}
