// Command neon writes the assembly of package tile for arm64, one family of routines a run. Run it with go generate there.
//
// Each routine takes one struct by value. The structs are spelled out here again; go vet checks the offsets against the real ones.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"strings"

	. "github.com/slate/slate/internal/cpu/arm" //nolint:revive,staticcheck // so that the code reads as assembly
)

// element is a type of number in memory.
type element struct {
	name string
	size int
}

var f32, f64, bf16, f16 = element{"F32", 4}, element{"F64", 8}, element{"BF16", 2}, element{"F16", 2}

// wide returns the type in which e is computed.
func (e element) wide() element {
	if e == f64 {
		return f64
	}
	return f32
}

func (e element) lanes() int { return 16 / e.size }

// widening returns the instruction that takes a half of a vector of a half type to float32.
func (e element) widening(upper bool) Instr {
	if e == bf16 {
		return FromBFloat16(upper)
	}
	return FCVTL(2, upper)
}

// routine is the function being emitted, whose sums have the element's type.
type routine struct {
	*File
	element
	fields []string
}

// emit adds a routine whose argument has these fields, of a word each.
func emit(f *File, name string, e element, fields string, body func(routine)) {
	r := routine{f, e, strings.Fields(fields)}
	f.Function(name+"NEON", 0, 8*len(r.fields), func() { body(r) })
}

func (r routine) field(name string) Text {
	return Text(fmt.Sprintf("x_%s+%d(FP)", name, 8*slices.Index(r.fields, name)))
}

// get loads fields, whose names are separated by spaces.
func (r routine) get(names string, to ...X) {
	for i, name := range strings.Fields(names) {
		r.Do("MOVD", r.field(name), to[i])
	}
}

// factor loads a float64 field into the first lane, in the type of the sums.
func (r routine) factor(name string, to V) {
	scalar := Text(fmt.Sprint("F", to))
	if r.Do("FMOVD", r.field(name), scalar); r.element == f32 {
		r.Do("FCVTDS", scalar, scalar)
	}
}

// betaBits loads Beta without its sign, so that either zero has no bits set.
func (r routine) betaBits(to X) {
	r.get("Beta", to)
	r.Do("LSL", Imm(1), to)
}

var families = map[string]func(f *File){
	"multiply": func(f *File) {
		for _, e := range []element{f32, f64} {
			emit(f, "multiply"+e.name, e, blockFields, multiply)
			emit(f, "stencil"+e.name, e, stencilFields, stencil)
		}
	},
	"dots": func(f *File) {
		for _, e := range []element{f32, f64, bf16, f16} {
			emit(f, "dots"+e.name, e.wide(), dotsFields, func(r routine) { dots(r, e) })
		}
		emit(f, "codeDots", f32, codeDotsFields, codeDots)
	},
	"move": func(f *File) {
		for _, e := range []element{f32, f64, bf16, f16} {
			copyRows(f, e, e.wide())
			emit(f, "transpose"+e.name, e.wide(), moveFields, func(r routine) { transpose(r, e) })
		}
		copyRows(f, f32, bf16)
		copyRows(f, f32, f16)
	},
	"softmax": softmax,
}

func main() {
	name, out := flag.String("family", "", "the family whose assembly to write"), flag.String("out", "", "the file to write it to")
	flag.Parse()
	family, ok := families[*name]
	if !ok {
		log.Fatalf("there is no family %q", *name)
	}
	var f File
	family(&f)
	if err := f.Write(*out); err != nil {
		log.Fatal(err)
	}
}
