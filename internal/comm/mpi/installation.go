package mpi

import (
	"os"
	"path/filepath"
	"regexp"
)

// launcherFolders lists where the library of the mpirun that started this process may lie. A machine may have several
// installations, each with a library of the same name, and one that is not the launcher's takes every rank to be alone.
func launcherFolders() []string {
	if os.Getenv("OMPI_COMM_WORLD_SIZE") == "" {
		return nil
	}
	const mostWrappers = 8 // scripts and the like, between the launcher and this process
	return append([]string{os.Getenv("OMPI_LIBDIR_LOC")}, runtimeFolders("/proc", "self", mostWrappers)...)
}

var (
	parentPattern = regexp.MustCompile(`(?m)^PPid:\s*(\d+)`)
	// Open MPI's launcher and its daemons are linked to ORTE up to version 4, and to PRRTE since.
	runtimePattern = regexp.MustCompile(`(?m) (/.*/lib(?:open-rte|prrte)\.so[.\d]*)$`)
)

// runtimeFolders returns the folder of the launcher's own library, from the nearest ancestor of a process that has it loaded.
func runtimeFolders(proc, process string, generations int) []string {
	status, _ := os.ReadFile(filepath.Join(proc, process, "status")) // what cannot be read tells nothing
	parent := parentPattern.FindSubmatch(status)
	if parent == nil || generations == 0 {
		return nil
	}
	mapped, _ := os.ReadFile(filepath.Join(proc, string(parent[1]), "maps"))
	if library := runtimePattern.FindSubmatch(mapped); library != nil {
		return []string{filepath.Dir(string(library[1]))}
	}
	return runtimeFolders(proc, string(parent[1]), generations-1)
}
