package nvrtc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/testenv"
)

func freshCache(t *testing.T) string {
	t.Helper()
	if _, err := Load(); err != nil {
		testenv.Missing(t, err.Error())
	}
	dir := t.TempDir()
	t.Setenv(files.CacheVariable, dir)
	return dir
}

func store(name string) Program {
	return Program{Name: name + ".cu", Arch: "sm_90", Source: `extern "C" __global__ void ` + name + `(float* p) { *p = expf(*p); }`}
}

func TestParallelCompilesEachGiveTheirOwnKernel(t *testing.T) {
	freshCache(t)
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			name := fmt.Sprint("kernel", i)
			cubin, err := Compile(store(name))
			if err != nil || !bytes.HasPrefix(cubin, []byte("\x7fELF")) || !bytes.Contains(cubin, []byte(name)) {
				t.Errorf("%s: got %d bytes and error %v, want an ELF file with that kernel", name, len(cubin), err)
			}
		})
	}
	group.Wait()
}

func TestCacheTellsArchitecturesApartAndMendsItself(t *testing.T) {
	dir := freshCache(t)
	hopper, ampere := store("k"), store("k")
	ampere.Arch = "sm_80"
	first, err := Compile(hopper)
	if err != nil {
		t.Fatal(err)
	}
	entries, _ := filepath.Glob(filepath.Join(dir, "cubin", "*"))
	if len(entries) != 1 {
		t.Fatalf("the cache holds %v, want one entry", entries)
	}
	if other, err := Compile(ampere); err != nil || bytes.Equal(other, first) {
		t.Errorf("sm_80 got the code of sm_90, or the error %v", err)
	}
	if err := os.Truncate(entries[0], 100); err != nil {
		t.Fatal(err)
	}
	if again, err := Compile(hopper); err != nil || !bytes.Equal(again, first) {
		t.Errorf("after damage: different code, or the error %v", err)
	}
	if entry, _ := os.ReadFile(entries[0]); !bytes.HasSuffix(entry, first) {
		t.Error("the damaged entry was not rewritten")
	}
}

func TestRefusalCarriesTheLog(t *testing.T) {
	freshCache(t)
	for want, p := range map[string]Program{
		"undeclared":        {Name: "bad.cu", Arch: "sm_90", Source: "__global__ void k() { undeclared(); }"},
		"gpu-architecture":  {Name: "old.cu", Arch: "sm_11"},
		"real architecture": {Name: "virtual.cu", Arch: "compute_90"},
	} {
		var refusal *CompileError
		if _, err := Compile(p); !errors.As(err, &refusal) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a CompileError that mentions %q", p.Name, err, want)
		}
	}
}

func TestTheCompilerServesJustTheCardsThatItCompilesFor(t *testing.T) {
	freshCache(t)
	for _, card := range []driver.Card{{Major: 6}, {Major: 7}, {Major: 7, Minor: 5}, {Major: 12}, {Major: 99}} {
		p := store("kernel")
		p.Arch = card.Arch()
		_, _, err := Build(p)
		if refusal := testenv.Must(Load()).Serves(&card); (refusal == nil) != (err == nil) {
			t.Errorf("%s: Serves gave %v, and Build %v", p.Arch, refusal, err)
		}
	}
}
