package exec_test

import (
	"flag"
	"reflect"
	"runtime"
	"testing"

	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir/irtest"
)

var tiledKernels = flag.Int("tiled", 120, "how many random Tiled kernels to try")

func TestTiledKernelsAgreeWithInterpreter(t *testing.T) {
	count := *tiledKernels
	if testing.Short() {
		count = 4
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for seed := range uint64(count) {
		c := irtest.RandomTiled(seed)
		check := func(t *testing.T) {
			for level := range isa.Each {
				if err := c.Check(host(t)); err != nil {
					t.Fatalf("%s: %v\n%s", level, err, c)
				}
			}
		}
		check(t)
		passed := t.Run("small tiles", func(t *testing.T) {
			exec.Shrink(t)
			check(t)
			run := func(threads int) ([][]byte, *device.Fault) {
				runtime.GOMAXPROCS(threads)
				buffers, fault, err := c.Execute(host(t))
				if err != nil {
					t.Fatal(err)
				}
				return buffers, fault
			}
			want, wantFault := run(1)
			if got, fault := run(3); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(fault, wantFault) {
				t.Fatalf("three threads differ from one\n%s", c)
			}
		})
		if !passed {
			return
		}
	}
}
