package mpi

import (
	"fmt"
	"strconv"
)

// foreignLaunchers lists a variable by which each launcher of another MPI is known. MPICH's comes last, since others derive from it.
var foreignLaunchers = []struct{ variable, name string }{
	{"MV2_COMM_WORLD_RANK", "MVAPICH"},
	{"I_MPI_HYDRA_TOPOLIB", "Intel MPI"},
	{"PALS_RANKID", "Cray MPICH"},
	{"MPI_LOCALNRANKS", "MPICH or an MPI derived from it"},
}

// Launched returns the number of ranks that the environment says this process is one of, or 0
// if it runs alone. It loads nothing. A launcher whose ranks cannot be joined is an error, since
// each of them would otherwise do the whole job by itself.
func Launched(getenv func(string) string) (ranks int, err error) {
	count := func(variable string) int {
		n, _ := strconv.Atoi(getenv(variable)) // what is not a number counts as not set
		return max(n, 0)
	}
	if n := count("OMPI_COMM_WORLD_SIZE"); n > 0 {
		return n, nil
	}
	for _, launcher := range foreignLaunchers {
		switch {
		case getenv(launcher.variable) == "":
		case count("PMI_SIZE") == 1:
			return 0, nil
		default:
			return 0, fmt.Errorf("the launcher belongs to %s, whose binary interface is not supported: start the job with Open MPI's mpirun", launcher.name)
		}
	}
	// SLURM_NTASKS is set throughout an allocation, but this only by srun. Under srun --pty it starts a shell, not ranks.
	if n := count("SLURM_STEP_NUM_TASKS"); n > 1 && getenv("SLURM_PTY_PORT") == "" {
		return n, nil
	}
	return 0, nil
}
