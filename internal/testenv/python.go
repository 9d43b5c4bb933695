package testenv

import (
	"bytes"
	"os/exec"
	"testing"
)

// seldomCollect runs its first argument. Python's collector would take a third of the time that importing transformers does.
const seldomCollect = "import gc, sys; gc.set_threshold(2_000_000); exec(sys.argv.pop(1)); gc.freeze()"

// PythonCommand returns the command that runs a program's text with [Python].
func PythonCommand(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Python(t), append([]string{"-c", seldomCollect, program}, args...)...)
	// glibc would map fresh pages for each large tensor, and half of PyTorch's time would go to their faults.
	cmd.Env = append(cmd.Environ(), "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4294967295")
	return cmd
}

// RunPython runs a [PythonCommand], and returns its standard output. The test ends if the program fails.
func RunPython(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := PythonCommand(t, program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, &stderr)
	}
	return output
}
