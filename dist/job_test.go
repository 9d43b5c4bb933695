package dist_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/comm/mpi/mpitest"
	"github.com/slate/slate/internal/comm/nccl"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// checks are what every kind of group must pass. A job takes a second to start, so they share one.
var checks = []struct {
	name string
	run  func(*testing.T, *dist.Group, *tensor.Scope)
}{
	{"every type", checkEveryType},
	{"many pieces", checkManyPieces},
	{"views", checkViews},
	{"the gate", checkGate},
	{"misuse", checkMisuse},
	{"agreement", checkAgreement},
	{"training", checkTraining},
	{"unused and frozen", checkUnusedAndFrozen},
	{"memory", checkGradientMemory},
	{"misuse of DataParallel", checkParallelMisuse},
	{"signals", checkSignals},
}

func runChecks(t *testing.T, device func(*dist.Group) (tensor.Device, error)) {
	tensortest.Must(t, dist.Run(func(g *dist.Group) error {
		d, err := device(g)
		if err != nil {
			return err
		}
		for _, c := range checks {
			passed := t.Run(c.name, func(t *testing.T) {
				tensortest.Run(t, d, func(s *tensor.Scope) { c.run(t, g, s) })
			})
			if !passed {
				return fmt.Errorf("the check of %s failed", c.name)
			}
		}
		return nil
	}))
}

func onCPU(*dist.Group) (tensor.Device, error) { return tensor.CPU(), nil }

// inJob calls rank in each process of a job, all of which must pass.
func inJob(t *testing.T, ranks int, rank func()) {
	if mpitest.IsRank() {
		rank()
		return
	}
	output, err := mpitest.Self(t, ranks)
	if passes := strings.Count(output, "--- PASS: "+t.Name()+" ("); err != nil || passes != ranks {
		t.Errorf("%d of %d ranks passed (%v):\n%s", passes, ranks, err, output)
	}
}

func TestAlone(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		runChecks(t, func(*dist.Group) (tensor.Device, error) { return d, nil })
	})
}

func TestTwoRanks(t *testing.T)   { inJob(t, 2, func() { runChecks(t, onCPU) }) }
func TestThreeRanks(t *testing.T) { inJob(t, 3, func() { runChecks(t, onCPU) }) }

// TestGPUs has one rank for each GPU of the machine. Even a group of one goes through NCCL.
func TestGPUs(t *testing.T) {
	gpus := len(tensor.Devices()) - 1
	if gpus == 0 {
		t.Skip("no GPU")
	}
	if _, err := nccl.Load(); err != nil {
		t.Skip(err)
	}
	inJob(t, gpus, func() { runChecks(t, (*dist.Group).CUDA) })
}
