package cudatest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/dynlib"
	"github.com/slate/slate/internal/testenv"
)

// WithNVRTC12 runs the body of a test with the compiler that Pascal and Volta need. A process has only one,
// so if this one's is newer, the test starts again in another, with the copy that pip installed.
func WithNVRTC12(t *testing.T, body func()) {
	t.Helper()
	RequireNVRTC(t)
	if testenv.Must(nvrtc.Load()).Major == 12 {
		body()
		return
	}
	output, err := testenv.PythonCommand(t, "import nvidia.cuda_nvrtc as p; print(p.__path__[0] + '/lib', end='')").Output()
	folder := string(output)
	if err != nil || os.Getenv(dynlib.PathVariable) == folder {
		testenv.Missing(t, "pip install nvidia-cuda-nvrtc-cu12 for SLATE_PYTHON")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	cmd.Env = append(cmd.Environ(), dynlib.PathVariable+"="+folder)
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("with the NVRTC in %s: %v\n%s", folder, err, output)
	}
}
