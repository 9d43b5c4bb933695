// Package cudatest lets the tests of any package check that their kernels compile for a GPU, without one.
package cudatest

import (
	"testing"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/testenv"
)

// Compile fails the test unless NVRTC accepts the typical variant of a specialised program.
// It uses the disk cache, and calls may run in parallel.
func Compile(t testing.TB, p *ir.Program) {
	t.Helper()
	RequireNVRTC(t)
	source, err := codegen.Source(p)
	if err == nil {
		_, err = nvrtc.Compile(nvrtc.Program{Name: "kernel.cu", Source: source, Arch: "sm_90a"})
	}
	if err != nil {
		t.Errorf("kernel %q: %v", p.Name, err)
	}
}

// RequireNVRTC ends the test, as testenv.Missing does, if the compiler is not installed.
// A test that compiles kernels is a long one.
func RequireNVRTC(t testing.TB) {
	t.Helper()
	testenv.Long(t)
	if _, err := nvrtc.Load(); err != nil {
		testenv.Missing(t, err.Error())
	}
}
