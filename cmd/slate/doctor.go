package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"text/tabwriter"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm/mpi"
	"github.com/slate/slate/internal/comm/nccl"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/tensor"
)

type versionCommand struct{}

func (versionCommand) Run(to streams) error {
	_, err := fmt.Fprintln(to.out, "slate", version())
	return err
}

func version() string {
	module := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s, %s, %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

type doctorCommand struct{}

// Run fails only if a device that was found does not work: having no GPU is no fault.
func (doctorCommand) Run(to streams) error {
	table := tabwriter.NewWriter(to.out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "slate\t%s\n", version())
	fmt.Fprintf(table, "cpu\t%s instructions (available: %v), %d of %d cores\n", isa.CurrentSet(), isa.Sets(), runtime.GOMAXPROCS(0), runtime.NumCPU())
	for _, found := range cuda.Survey() {
		fmt.Fprintf(table, "%s\t%s\n", found.Name, describe(found))
	}
	openMPI, err := mpi.Load()
	fmt.Fprintf(table, "Open MPI\t%s\n", describeOptional("several processes", cuda.Finding{Detail: openMPI.Version, Path: openMPI.Path, Err: err}))
	ncclVersion, err := nccl.Load()
	fmt.Fprintf(table, "NCCL\t%s\n", describeOptional("several GPUs", cuda.Finding{Detail: ncclVersion, Err: err}))
	if err := table.Flush(); err != nil {
		return err
	}
	devices := tensor.Devices()
	for _, d := range devices {
		if err := tryOut(d); err != nil {
			return fmt.Errorf("a small computation failed: %w", err)
		}
	}
	_, err = fmt.Fprintf(to.out, "\nA small computation ran on %v. Training will use %s.\n", devices, devices[min(1, len(devices)-1)])
	return err
}

func describe(found cuda.Finding) string {
	switch {
	case found.Err != nil && found.Optional:
		return fmt.Sprintf("missing, so a GPU is slower: %v", found.Err)
	case found.Err != nil:
		return fmt.Sprintf("missing: %v", found.Err)
	case found.Path != "":
		return fmt.Sprintf("%s, at %s", found.Detail, found.Path)
	}
	return found.Detail
}

// describeOptional is describe for a library that has just one use.
func describeOptional(use string, found cuda.Finding) string {
	if found.Err != nil {
		return fmt.Sprintf("missing, and needed only for %s: %v", use, found.Err)
	}
	return describe(found)
}

// tryOut runs a generated kernel and a matrix product, which between them need all that a device must have.
func tryOut(d tensor.Device) error {
	return tensor.Run(d, func(s *tensor.Scope) error {
		const n = 16
		ones := tensor.Ones(s, dtype.Float32, n, n)
		if sum := tensor.Item[float64](ones.MatMul(ones).Sum()); sum != n*n*n {
			return fmt.Errorf("%s gave %v in place of %d", d, sum, n*n*n)
		}
		return nil
	})
}
