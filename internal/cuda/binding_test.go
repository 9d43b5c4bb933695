package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/testenv"
)

func TestARememberedBindingIsTheOneThatALaunchWouldGet(t *testing.T) {
	const launches = 1500
	r, remembered, chosen := rand.New(rand.NewPCG(1, 0)), new(bindings), 0
	first, built := biasGrad.launch(t, map[string]int{"rows": 2, "cols": 2}), map[codegen.Class]*kernel{}
	for range launches {
		l := biasGrad.launch(t, map[string]int{"rows": 2 << (10 * r.IntN(2)), "cols": 63 + r.IntN(2)})
		l.Program = first.Program
		for i := range l.Args {
			l.Args[i].Base, l.Args[i].Offset = device.Ptr(256*r.IntN(100)), 2*r.IntN(5)
		}
		l.Args[0].Strides[0] += 8 * r.IntN(2)
		class := codegen.Classify(l)
		if built[class] == nil {
			built[class] = &kernel{Kernel: codegen.Generate(l.Program, class.Variants(l.Program)[0]), resident: 100}
		}
		got, want := testenv.Must(remembered.get(l, func() (*kernel, error) { chosen++; return built[class], nil })), built[class].bind(l)
		if got.kernel != want.kernel || got.shape != want.shape || !slices.Equal(got.words, want.words) || !slices.Equal(got.spans, want.spans) {
			t.Fatalf("%+v gets %+v, want %+v", l, got, want)
		}
	}
	if len(built) < 4 || chosen > launches/2 {
		t.Errorf("%d launches of %d classes chose a kernel %d times", launches, len(built), chosen)
	}
}
