package mpi

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheLaunchersFolderIsFoundThroughWrappers(t *testing.T) {
	const mapping = "7f00-7f10 r--p 00000000 fe:01 42      "
	proc := t.TempDir()
	for process, facts := range map[string][2]string{
		"self": {"30", ""},
		"30":   {"20", "/usr/lib/libc.so.6"},
		"20":   {"10", "/opt/my conda/lib/libprrte.so.3.0.13"},
		"10":   {"0", "/usr/lib/libopen-rte.so.40.30.2"},
	} {
		dir := filepath.Join(proc, process)
		if err := errors.Join(os.Mkdir(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "status"), []byte("Pid:\t1\nPPid:\t"+facts[0]+"\n"), 0o600),
			os.WriteFile(filepath.Join(dir, "maps"), []byte(mapping+"/usr/bin/sh\n"+mapping+facts[1]+"\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for process, want := range map[string][]string{"self": {filepath.FromSlash("/opt/my conda/lib")}, "20": {filepath.FromSlash("/usr/lib")}, "10": nil} {
		if got := runtimeFolders(proc, process, 8); !slices.Equal(got, want) {
			t.Errorf("process %s: got %q, want %q", process, got, want)
		}
	}
}
