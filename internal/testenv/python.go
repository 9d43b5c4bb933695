package testenv

import (
	"bytes"
	"os/exec"
	"testing"
)

// RunPython runs a program's text with [Python], and returns its standard output.
// The test ends if the program fails.
func RunPython(t testing.TB, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), Python(t), append([]string{"-c", program}, args...)...)
	// glibc would map fresh pages for each large tensor, and half of PyTorch's time would go to their faults.
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4294967295"), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, &stderr)
	}
	return output
}
