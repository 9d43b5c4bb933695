package tiled_test

import (
	"flag"
	"reflect"
	"runtime"
	"testing"

	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/tiled"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir/irtest"
	"github.com/slate/slate/internal/testenv"
)

var kernels = flag.Int("kernels", 40, "how many random kernels to try")

func count() int {
	if testing.Short() {
		return 3
	}
	return *kernels
}

func TestAgreesWithInterpreter(t *testing.T) {
	for level := range isa.Each {
		t.Run(level.String(), func(t *testing.T) { irtest.RunTiled(t, testenv.Must(cpu.Get()), count()) })
	}
}

func TestAgreesWithInterpreterOnSmallTiles(t *testing.T) {
	tiled.Shrink(t)
	irtest.RunTiled(t, testenv.Must(cpu.Get()), 3*count())
}

func TestThreadsDoNotChangeResults(t *testing.T) {
	tiled.Shrink(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for seed := range uint64(count()) {
		c := irtest.RandomTiled(seed)
		run := func(threads int) ([][]byte, *device.Fault) {
			runtime.GOMAXPROCS(threads)
			buffers, fault, err := c.Execute(testenv.Must(cpu.Get()))
			if err != nil {
				t.Fatal(err)
			}
			return buffers, fault
		}
		want, wantFault := run(1)
		if got, fault := run(3); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(fault, wantFault) {
			t.Fatalf("three threads differ from one\n%s", c)
		}
	}
}
