package exec_test

import (
	"flag"
	"reflect"
	"runtime"
	"testing"

	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir/irtest"
)

var kernels = flag.Int("kernels", 150, "how many random kernels to try")

func host(t testing.TB) device.Device {
	d, err := cpu.Get()
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestAgreesWithInterpreter(t *testing.T) {
	for level := range isa.Each {
		t.Run(level.String(), func(t *testing.T) { irtest.Run(t, host(t), *kernels) })
	}
}

func TestAgreesWithInterpreterWhenSplit(t *testing.T) {
	exec.SetGrain(t, 20)
	irtest.Run(t, host(t), 2**kernels)
}

func TestFarOffsets(t *testing.T) { irtest.FarOffsets(t, host(t)) }

func TestThreadsDoNotChangeResults(t *testing.T) {
	exec.SetGrain(t, 20)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for seed := range uint64(*kernels) {
		checkThreads(t, irtest.Random(seed), 2, 5)
	}
}

// checkThreads fails unless each number of threads gives the bits and the fault that one does. It changes GOMAXPROCS.
func checkThreads(t *testing.T, c *irtest.Case, counts ...int) {
	t.Helper()
	run := func(threads int) ([][]byte, *device.Fault) {
		runtime.GOMAXPROCS(threads)
		buffers, fault, err := c.Execute(host(t))
		if err != nil {
			t.Fatal(err)
		}
		return buffers, fault
	}
	want, wantFault := run(1)
	for _, threads := range counts {
		if got, fault := run(threads); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(fault, wantFault) {
			t.Fatalf("%d threads differ from one\n%s", threads, c)
		}
	}
}
