package cudatest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/testenv"
)

// Stub builds a stand-in for one of NVIDIA's libraries, at path. It has the functions that source defines. Every other
// function that the package of that name in internal/cuda asks for does nothing, and succeeds.
func Stub(t testing.TB, path, pkg, source string) {
	t.Helper()
	testenv.Long(t)
	if _, err := exec.LookPath("cc"); err != nil || runtime.GOOS != "linux" {
		testenv.Missing(t, "stubs of libraries need Linux and a C compiler")
	}
	files, _ := filepath.Glob(filepath.Join(testenv.Root(t), "internal", "cuda", pkg, "*.go"))
	var names []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`"((?:cu|nvrtc)\w+)": +&`).FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !strings.Contains(source, name+"(") {
			source += fmt.Sprintf("\nint %s() { return 0; }", name)
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-w", "-Wl,-soname,"+filepath.Base(path), "-o", path, "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", path, err, output)
	}
}

// DriverSource is a driver that its environment sets up: STUB_CUDA is its version, as in 13000, STUB_CARDS
// has a capability of three digits for each card, as in 070120, and STUB_INIT is the status of its start.
const DriverSource = `
#include <stdlib.h>
#include <string.h>
static int capability(int card) { char digits[4] = {0}; memcpy(digits, getenv("STUB_CARDS") + 3 * card, 3); return atoi(digits); }
int cuInit(int flags) { return getenv("STUB_INIT") ? atoi(getenv("STUB_INIT")) : 0; }
int cuGetExportTable() { return 801; } // which the real NVRTC calls
int cuDriverGetVersion(int* v) { *v = atoi(getenv("STUB_CUDA")); return 0; }
int cuDeviceGetCount(int* n) { *n = strlen(getenv("STUB_CARDS")) / 3; return 0; }
int cuDeviceGet(int* card, int ordinal) { *card = ordinal; return 0; }
int cuDeviceGetName(char* name, int room, int card) { strcpy(name, "Stub"); return 0; }
int cuDeviceTotalMem_v2(long* bytes, int card) { *bytes = 1L << 30; return 0; }
int cuDeviceGetAttribute(int* v, int which, int card) { *v = which == 75 ? capability(card) / 10 : which == 76 ? capability(card) % 10 : 1; return 0; }
int cuMemGetAllocationGranularity(long* bytes) { *bytes = 2 << 20; return 0; }
int cuMemAddressReserve(long* at) { *at = 1L << 40; return 0; }
`
