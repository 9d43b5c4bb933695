// Command gen writes the assembly of package tile. Run it with go generate there.
//
// Each routine takes one struct by value, and keeps its outer loops' state in that copy.
// The structs are spelled out here again; go vet checks the offsets against the real ones.
package main

import (
	"github.com/mmcloughlin/avo/build"
)

func main() {
	for _, bytes := range []int{32, 64} {
		for _, e := range []element{f32, f64} {
			multiply(target{bytes, e})
			pack(target{bytes, e})
		}
		for _, e := range []element{f32, f64, bf16, f16} {
			t := target{bytes, e.wide()}
			dots(t, e)
			copyRows(t, e, e.wide())
			transpose(t, e)
		}
		t := target{bytes, f32}
		copyRows(t, f32, bf16)
		copyRows(t, f32, f16)
		softmax(t)
	}
	build.Generate()
}
