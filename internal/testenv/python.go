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
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("python: %v\n%s", err, &stderr)
	}
	return output
}
