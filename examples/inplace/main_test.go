package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// at returns the position of the first line of scenarios.go that holds code.
func at(t *testing.T, code string) string {
	source, err := os.ReadFile("scenarios.go")
	tensortest.Must(t, err)
	before, _, found := strings.Cut(string(source), code)
	if !found {
		t.Fatalf("no line holds %q", code)
	}
	return fmt.Sprintf("scenarios.go:%d", 1+strings.Count(before, "\n"))
}

// expected is what a scenario must say. It says the same under Strict, unless that is given.
type expected struct{ plain, strict []string }

func expectations(t *testing.T) []expected {
	modified := func(saver, savedAt, what, writer, writtenAt, cure string) []string {
		return []string{
			fmt.Sprintf("backward of %s (%s) needs its %s, float32[8 8] at version 0,", saver, at(t, savedAt), what),
			fmt.Sprintf("but %s (%s) overwrote it, making version 1:", writer, at(t, writtenAt)),
			cure + ", or run without Strict to have the values preserved",
		}
	}
	passes := func(x, version int) (lines []string) {
		for _, gradient := range []int{6, 12, 18} {
			lines = append(lines, fmt.Sprintf("gradient %d, x is %d at version %d, shared: false", gradient, x, version))
		}
		return lines
	}
	var taken, saved, untracked []expected
	for _, w := range []struct{ name, code, cure string }{
		{"square_grad", "func byKernel", "write to a copy"}, {"MulInPlace", "func byOp", "use Mul"},
	} {
		for range 2 { // directly, and through views
			taken = append(taken, expected{plain: passes(3, 0)})
			saved = append(saved, expected{plain: []string{
				"x is 3 at version 0, and then:",
				fmt.Sprintf("%s (%s) on float32[8 8], float32[8 8]: inside a Function, inputs and saved tensors are read-only: "+
					"get a writable tensor with Take", w.name, at(t, w.code)),
			}})
			untracked = append(untracked, expected{passes(6, 1), append(
				[]string{passes(6, 1)[0], "x is 6 at version 1, and then:"},
				modified("square", "square.Apply(in)", "input", w.name, w.code, w.cure)...)})
		}
	}
	return slices.Concat([]expected{
		{plain: []string{"gradients [15 10 6], same buffer: false, copies: 0"}},
		{plain: []string{"gradients [720 360 240 180 144 120], version 4, copies: 4"}},
		{plain: []string{"gradients [720 360], version 4, copies: 0"}},
		{plain: []string{"gradients [720 360 240 180 144 120], buffers made: 1, copies: 0"}},
		{[]string{"gradient 20.09, copies: 1"}, modified("Exp", "x.Exp()", "result", "AddScalarInPlace", "y.AddScalarInPlace", "use AddScalar")},
		{plain: []string{"gradient 6.00, copies: 0"}},
	}, taken, saved, untracked, []expected{
		{plain: []string{"gradient 6, Take reused 256 bytes and copied 0"}},
	})
}

func TestScenarios(t *testing.T) {
	all, wants := scenarios(), expectations(t)
	if len(all) != len(wants) {
		t.Fatalf("there are %d scenarios, and expectations for %d", len(all), len(wants))
	}
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		before := d.Memory().InUseBytes
		check := func(sc scenario, want []string, opts ...tensor.Option) {
			got := strings.Split(strings.TrimSpace(sc.outcome(d, opts...)), "\n      ")
			if !slices.Equal(got, want) {
				t.Errorf("%s, with %d options:\n got %q\nwant %q", sc.title, len(opts), got, want)
			}
		}
		for i, want := range wants {
			if want.strict == nil {
				want.strict = want.plain
			}
			check(all[i], want.plain)
			check(all[i], want.strict, tensor.Strict())
		}
		if after := d.Memory().InUseBytes; after != before {
			t.Errorf("bytes in use went from %d to %d", before, after)
		}
	})
}

func TestReportTellsWhatHappensAndWhy(t *testing.T) {
	var text strings.Builder
	report(&text, tensor.CPU())
	for _, sc := range scenarios() {
		for _, part := range []string{sc.title, sc.why, sc.outcome(tensor.CPU()), sc.outcome(tensor.CPU(), tensor.Strict())} {
			if !strings.Contains(text.String(), part) {
				t.Errorf("the report lacks %q", part)
			}
		}
	}
}
