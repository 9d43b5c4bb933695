// Command gen writes the assembly of package tile, one family of routines a run. Run it with go generate there.
//
// Each routine takes one struct by value, and keeps its outer loops' state in that copy.
// The structs are spelled out here again; go vet checks the offsets against the real ones.
package main

import (
	"flag"
	"log"

	"github.com/mmcloughlin/avo/build"
)

// families has an entry for each file of assembly, and tile.go a line of go:generate.
// Each emits its routines for vectors of a number of bytes.
var families = map[string]func(bytes int){
	"multiply": func(bytes int) {
		for _, e := range []element{f32, f64} {
			multiply(target{bytes, e})
			pack(target{bytes, e})
		}
	},
	"codes": func(bytes int) { codeDots(target{bytes, f32}) },
	"dots": func(bytes int) {
		for _, e := range []element{f32, f64, bf16, f16} {
			dots(target{bytes, e.wide()}, e)
		}
	},
	"move": func(bytes int) {
		for _, e := range []element{f32, f64, bf16, f16} {
			copyRows(target{bytes, e.wide()}, e, e.wide())
			transpose(target{bytes, e.wide()}, e)
		}
		copyRows(target{bytes, f32}, f32, bf16)
		copyRows(target{bytes, f32}, f32, f16)
	},
	"stencil": func(bytes int) {
		stencil(target{bytes, f32})
		stencil(target{bytes, f64})
	},
	"pairs": func(bytes int) {
		if bytes == 64 {
			pairs()
		}
	},
	"winograd": func(bytes int) {
		for _, e := range []element{f32, f64} {
			spreadPatch(target{bytes, e})
			collectPatch(target{bytes, e})
		}
	},
	"softmax": func(bytes int) { softmax(target{bytes, f32}) },
}

func main() {
	name := flag.String("family", "", "the family whose assembly to write to -out")
	flag.Parse()
	emit, ok := families[*name]
	if !ok {
		log.Fatalf("there is no family %q", *name)
	}
	emit(32)
	emit(64)
	build.Generate()
}
