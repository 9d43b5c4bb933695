package codegen_test

import (
	"fmt"
	"testing"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/cuda/nvrtc"
	"github.com/slate/slate/internal/ir/irtest"
	"github.com/slate/slate/internal/testenv"
)

func TestKernelsCompileForPascalAndVolta(t *testing.T) {
	cudatest.WithNVRTC12(t, func() {
		cases := []*irtest.Case{irtest.RandomTiled(0), irtest.RandomTiled(2), irtest.RandomTiled(9), irtest.RandomTiled(11)}
		for seed := range uint64(10) {
			cases = append(cases, irtest.Random(seed))
		}
		for i, c := range cases {
			card := codegen.Card{Capability: []int{60, 70, 60}[i%3], SharedMemory: 48 << 10}
			t.Run(fmt.Sprint(i, "/", card.Capability), func(t *testing.T) {
				t.Parallel()
				class := codegen.Classify(&c.Launch)
				k := codegen.Generate(c.Launch.Program, testenv.Must(class.VariantsOn(c.Launch.Program, card))[0])
				if _, err := nvrtc.Compile(nvrtc.Program{Name: "k.cu", Source: k.Source, Arch: fmt.Sprint("sm_", card.Capability)}); err != nil {
					t.Errorf("%v\n%s", err, c)
				}
			})
		}
	})
}
