//go:build unix

package main

import (
	"os"
	"syscall"
)

// stopSignals ask for an orderly stop. SIGUSR1 is the one that mpirun passes on to its ranks without then killing them.
var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGUSR1}
