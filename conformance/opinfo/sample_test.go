package opinfo

import (
	"bytes"
	_ "embed"
	endian "encoding/binary"
	"encoding/json"
	"flag"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

//go:embed testdata/samples.py
var script string

var all = flag.Bool("all", false, "replay every sample in every dtype")

// most is how many samples of an entry are drawn in each dtype.
var most = map[string]int{"float64": 64, "float32": 6, "bfloat16": 3, "float16": 8, "int64": 4, "int32": 1, "uint8": 2, "bool": 2}

// mostOnAGPU is how many of those are replayed there, where nearly every one has kernels to compile.
var mostOnAGPU = map[string]int{"float64": 4, "float32": 2, "bfloat16": 1, "float16": 1, "int64": 1, "uint8": 1, "bool": 1}

// sample is one call, with what PyTorch made of it.
type sample struct {
	Entry, DType string
	Number       int
	Failure      string // of PyTorch's own run
	Args         []value
	Kwargs       map[string]value
	Types        []string // of the outputs, whose values were computed in float64
	// Gradients and Second have one value for each tracked tensor among Args and then, in the order of their names, Kwargs.
	Outputs, Gradients, Second []value
}

// value is any Python object.
type value struct {
	Kind    string // "tensor", "list", or the name of its type
	Text    string // a tensor's dtype, or the object as printed
	Items   []value
	Shape   []int
	Data    []byte // float64 or int64
	Tracked bool
}

// database has the names of all of PyTorch's entries, and the samples of some.
type database struct {
	names   []string
	samples map[string][]*sample
}

func draw(t *testing.T, wanted []string) database {
	limits := maps.Clone(most)
	for d := range limits {
		if *all {
			limits[d] = math.MaxInt32
		}
	}
	orders := map[string]int{}
	for _, name := range wanted {
		orders[name] = choose(entries[name].once, 1, 2)
	}
	request, err := json.Marshal(map[string]map[string]int{"orders": orders, "most": limits})
	testenv.Check(t, err)
	lines := json.NewDecoder(bytes.NewReader(testenv.RunPython(t, script, string(request))))
	db := database{samples: map[string][]*sample{}}
	testenv.Check(t, lines.Decode(&db.names))
	for lines.More() {
		s := new(sample)
		testenv.Check(t, lines.Decode(s))
		db.samples[s.Entry] = append(db.samples[s.Entry], s)
	}
	return db
}

// dtypeNamed returns 0 for a dtype that Slate lacks.
func dtypeNamed(name string) dtype.DType {
	for d := dtype.Float64; d.Valid(); d++ {
		if d.String() == name {
			return d
		}
	}
	return 0
}

func (v value) integers() []int64 {
	numbers := make([]int64, len(v.Data)/8)
	for i := range numbers {
		numbers[i] = int64(endian.LittleEndian.Uint64(v.Data[8*i:]))
	}
	return numbers
}

func (v value) floats() (numbers []float64) {
	isFloat := dtypeNamed(v.Text).IsFloat()
	for _, n := range v.integers() {
		if isFloat {
			numbers = append(numbers, math.Float64frombits(uint64(n)))
		} else {
			numbers = append(numbers, float64(n))
		}
	}
	return numbers
}

func (v value) upload(s *tensor.Scope) T {
	d := dtypeNamed(v.Text)
	if d.IsFloat() {
		return tensor.FromSlice(s, v.floats()).To(d).View(v.Shape...)
	}
	return tensor.FromSlice(s, v.integers()).To(d).View(v.Shape...)
}

// scattered returns a copy of t with gaps between its elements, and its dimensions in the opposite order in memory.
func scattered(t T) T {
	if t.Dim() > 6 {
		return t
	}
	return tensor.Zeros(t.Scope(), t.DType(), append(reversed(t.Shape()), 2)...).Select(-1, 1).Permute(reversed(below(t.Dim()))...).CopyFrom(t)
}

func reversed(numbers []int) []int {
	numbers = slices.Clone(numbers)
	slices.Reverse(numbers)
	return numbers
}

// below returns the numbers from 0 to n-1.
func below(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}
