//go:build !unix

package main

import (
	"os"
	"syscall"
)

// stopSignals ask for an orderly stop.
var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}
