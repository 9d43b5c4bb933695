// Inplace runs the in-place programs that trouble other autograd libraries, on each device,
// by default and under Strict. It prints what happens, and why.
//
//	go run ./examples/inplace
package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/slate/slate/tensor"
)

func main() {
	for _, d := range tensor.Devices() {
		report(os.Stdout, d)
	}
}

func scenarios() []scenario {
	all := []scenario{
		{"1. x = a*b; x = x*c", "Nothing is written in place: the second x is a new buffer.", rebind},
		{"2. x = a*b; x *= c; x *= d; x *= e; x *= f",
			"The gradient of each factor needs the x that it overwrote, so each write copies that first.", chain(6)},
		{"2. The same, where only a and b need gradients", "No gradient needs an old x, so nothing is copied.", chain(2)},
		{"2. The same, through Fuse", "One kernel makes the result, and its backward works from the inputs.", fusedChain},
		{"3. y = exp(x); y += 10",
			"Exp saved y. The write meets that claim, and copies y first unless Strict forbids it.", overwriteResult(exp)},
		{"4. y = pow(x, 2); y += 10", "Pow saved x, not y, so the write meets no claim.", overwriteResult(pow)},
	}
	for _, to := range []struct {
		name, why string
		target
	}{
		{"Take(Saved(0))", "The graph is retained and x is in sight, so Take gives a copy.", taken},
		{"Saved(0)", "A saved tensor is read-only, so the write is refused before it happens.", saved},
		{"Saved(0).Untracked()", "x is overwritten, as asked. The write still meets the claim of the retained graph.", untracked},
	} {
		add := func(how string, write writer, throughViews bool) {
			title := fmt.Sprintf("5. Three backwards of a square that writes to %s, %s", to.name, how)
			all = append(all, scenario{title, to.why, threeBackwards(square(to.target, write), throughViews)})
		}
		add("by a kernel", byKernel, false)
		add("by a kernel, through two views", byKernel, true)
		add("by an op", byOp, false)
		add("by an op, through two views", byOp, true)
	}
	return append(all, scenario{"5. One backward of that square, on an intermediate result",
		"Nothing else can see the saved buffer, so it becomes the gradient.", oneBackward})
}

// outcome runs the scenario, and returns what it said and how it ended, indented.
func (sc scenario) outcome(d tensor.Device, opts ...tensor.Option) string {
	var text strings.Builder
	say := func(format string, args ...any) {
		for line := range strings.Lines(fmt.Sprintf(format+"\n", args...)) {
			text.WriteString("      " + line)
		}
	}
	if err := tensor.Run(d, func(s *tensor.Scope) error { return sc.run(s, say) }, opts...); err != nil {
		say("%v", err)
	}
	return text.String()
}

func report(w io.Writer, d tensor.Device) {
	fmt.Fprintf(w, "On %s\n", d)
	var previous string
	for _, sc := range scenarios() {
		plain, strict := sc.outcome(d), sc.outcome(d, tensor.Strict())
		text := fmt.Sprintf("   %s\n   By default:\n%s   Under Strict:\n%s", sc.why, plain, strict)
		if plain == strict {
			text = fmt.Sprintf("   %s\n   By default and under Strict:\n%s", sc.why, plain)
		}
		if text == previous {
			fmt.Fprintf(w, "\n%s: the same\n", sc.title)
		} else {
			fmt.Fprintf(w, "\n%s\n%s", sc.title, text)
		}
		previous = text
	}
}
