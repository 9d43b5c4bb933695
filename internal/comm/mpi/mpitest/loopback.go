package mpitest

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// Loopback returns a call of mpirun that uses only shared memory and the loopback interface, for tests and benchmarks.
// Args are any further options of mpirun, and then the program.
func Loopback(ctx context.Context, ranks int, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "mpirun", append([]string{"-n", strconv.Itoa(ranks)}, args...)...)
	cmd.Env = append(os.Environ(), "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo")
	if os.Geteuid() == 0 { // as in most containers
		cmd.Env = append(cmd.Env, "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
	}
	// Killed outright, mpirun could not end its ranks.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}
