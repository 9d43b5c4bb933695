package dynlib

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// usualFolders lists where NVIDIA's libraries may lie outside the loader's path.
// What the user's environment points to comes before what is merely installed.
func usualFolders() []string {
	var folders []string
	for _, variable := range []string{"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			folders = append(folders, toolkitFolders(prefix)...)
		}
	}
	for _, packages := range pythonPackages() {
		folders = append(folders, matches(packages, "nvidia/*/lib")...)
	}
	for _, prefix := range slices.Concat([]string{"/usr/local/cuda", "/opt/cuda"}, matches("/usr/local", "cuda-*")) {
		folders = append(folders, toolkitFolders(prefix)...)
	}
	// Container runtimes and WSL mount the driver here.
	return append(folders, "/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/wsl/lib")
}

func toolkitFolders(prefix string) []string {
	return append([]string{filepath.Join(prefix, "lib64"), filepath.Join(prefix, "lib")}, matches(prefix, "targets/*/lib")...)
}

// pythonPackages lists the folders into which pip installs, without running Python.
func pythonPackages() []string {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PYTHONPATH")), func(f string) bool { return !filepath.IsAbs(f) })
	for _, prefix := range pythonPrefixes() {
		if prefix != "" {
			folders = append(folders, matches(prefix, "lib*/python3*/*-packages")...)
		}
	}
	return folders
}

func pythonPrefixes() []string {
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	for _, name := range []string{os.Getenv("SLATE_PYTHON"), "python3", "python"} {
		python, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		// A virtual environment is where the link lies, and an installation where it leads.
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
		if target, err := filepath.EvalSymlinks(python); err == nil {
			prefixes = append(prefixes, filepath.Dir(filepath.Dir(target)))
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	return slices.Compact(append(prefixes, "/usr/local"))
}

// matches returns the paths below folder that match pattern, with later versions first.
// The folder's own name is not read as a pattern.
func matches(folder, pattern string) []string {
	var escaped []rune
	for _, r := range folder {
		if r == '*' || r == '?' || r == '[' {
			escaped = append(escaped, '[', r, ']')
		} else {
			escaped = append(escaped, r)
		}
	}
	paths, _ := filepath.Glob(filepath.Join(string(escaped), pattern)) // fails only on a malformed pattern
	slices.Reverse(paths)
	return paths
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
