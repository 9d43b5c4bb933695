package vec

import (
	"bytes"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/ir/interp"
)

// address keeps its argument on the heap, where it does not move.
func address[T any](memory []T) device.Ptr {
	escaped = unsafe.Pointer(&memory[0])
	return device.Ptr(escaped)
}

var escaped unsafe.Pointer

func TestAssemblyKnowsTheLayout(t *testing.T) {
	if unsafe.Sizeof(0) != 8 {
		t.Skip("the assembly is for 64-bit processors")
	}
	var b Block
	got := []uintptr{unsafe.Offsetof(b.N), unsafe.Offsetof(b.Dst), unsafe.Offsetof(b.Src), unsafe.Offsetof(b.Ahead), unsafe.Offsetof(b.Dst.Row), unsafe.Offsetof(b.Dst.Lane)}
	if want := []uintptr{8, 16, 40, 112, 8, 16}; !slices.Equal(got, want) {
		t.Fatalf("offsets are %v, but gen assumes %v", got, want)
	}
}

// signature returns the types of a primitive's result and of three sources, of which it may use fewer.
func signature(k key) (dst Type, src [3]Type) {
	dst, src = k.typ, [3]Type{k.typ, k.typ, k.typ}
	switch k.name {
	case "where":
		src[0] = Mask
	case "eq", "ne", "lt", "le":
		dst = Mask
	}
	for t := F64; t <= Mask; t++ {
		if k.name == To(t) {
			dst = t
		}
	}
	return dst, src
}

// storage returns a dtype with the bits of t.
func storage(t Type) dtype.DType {
	if t == Mask {
		return dtype.Int32
	}
	return dtype.DType(t)
}

// fill writes multiples of ⅛, whose sums and products are exact, and a few special values.
func fill(memory []byte, t Type, random *rand.Rand) {
	for at := 0; at < len(memory); at += t.Size() {
		x := float64(random.IntN(65)-32) / 8
		if special := random.IntN(400); special < 3 {
			x = []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[special]
		}
		interp.Encode(address(memory[at:]), storage(t), ir.Number{Float: x, Int: -random.Int64N(2)})
	}
}

// Every operand ends at a guard page, so each length has another alignment too.
func TestAssemblyMatchesGo(t *testing.T) {
	const rows, longest, gap = 2, 4*16 + 2*16 + 1, 3
	random := rand.New(rand.NewPCG(1, 2))
	var memory [4][]byte
	for i := range memory {
		memory[i] = guarded(t, rows*(longest+gap)*8)
	}
	for _, level := range isa.Available()[1:] {
		for k, f := range tables[level] {
			dstType, srcTypes := signature(k)
			for i, typ := range srcTypes {
				fill(memory[i], typ, random)
			}
			for n := 1; n <= longest; n++ {
				atEnd := func(memory []byte, typ Type, lanes int) Operand {
					size := typ.Size()
					return Operand{address(memory[len(memory)-(rows*(lanes+gap)-gap)*size:]), (lanes + gap) * size, size}
				}
				for _, scalars := range []int{0, 1 + n%7} {
					b := Block{Rows: rows, N: n}
					for i, typ := range srcTypes {
						if b.Src[i] = atEnd(memory[i], typ, n); scalars>>i&1 != 0 {
							b.Src[i] = atEnd(memory[i], typ, 1)
							b.Src[i].Lane = 0
						}
					}
					got := memory[3]
					for i := range got {
						got[i] = 0x11
					}
					want := bytes.Clone(got)
					b.Dst = atEnd(got, dstType, n)
					b.Ahead = b.Dst.From(rows)
					f(&b)
					b.Dst = atEnd(want, dstType, n)
					tables[isa.Portable][k](&b)
					if at := difference(got, want, dstType); at >= 0 {
						size := dstType.Size()
						t.Fatalf("%s %v on %d lanes with scalars %03b: bytes at %d are %x, want %x", level, k, n, scalars, at, got[at:at+size], want[at:at+size])
					}
				}
			}
		}
	}
}

// difference returns the offset of the first element that is more than a few ulps out, or -1.
func difference(got, want []byte, t Type) int {
	tolerance := map[Type]float64{F32: 0x1p-21, F64: 0x1p-50}[t]
	for at := 0; at < len(got); at += t.Size() {
		if bytes.Equal(got[at:at+t.Size()], want[at:at+t.Size()]) {
			continue
		}
		x, y := interp.Decode(address(got[at:]), storage(t)).Float, interp.Decode(address(want[at:]), storage(t)).Float
		near := x == y || !math.IsInf(y, 0) && math.Abs(x-y) <= tolerance*math.Abs(y) || math.IsNaN(x) && math.IsNaN(y)
		if t == Mask || !near {
			return at
		}
	}
	return -1
}

func mapped[D, S any](f Func, src []S) []D {
	dst := make([]D, len(src))
	f(&Block{
		Rows: 1, N: len(src), Dst: Operand{Ptr: address(dst), Lane: int(unsafe.Sizeof(dst[0]))},
		Src: [3]Operand{{Ptr: address(src), Lane: int(unsafe.Sizeof(src[0]))}},
	})
	runtime.KeepAlive(src)
	return dst
}

func TestAccuracyOfFloat32(t *testing.T) {
	var inputs []float32
	for bits := uint64(0); bits < 1<<32; bits += 40009 {
		inputs = append(inputs, math.Float32frombits(uint32(bits)))
	}
	for i := range 100_000 {
		u := float32(i)/50_000 - 1
		inputs = append(inputs, 110*u*u*u)
	}
	for n := range waveLimit { // where a sine or a cosine is nearly zero
		inputs = append(inputs, float32(float64(n)*math.Pi/2))
	}
	inputs = append(inputs, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.Copysign(0, -1)), math.MaxFloat32)
	for name, f := range map[string]struct {
		exact func(float64) float64
		ulps  float64
	}{
		"exp": {math.Exp, 1.2}, "log": {math.Log, 1}, "tanh": {math.Tanh, 1.5}, "erf": {math.Erf, 1.5}, "sqrt": {math.Sqrt, 0.5},
		"sin": {math.Sin, 2}, "cos": {math.Cos, 2},
		"rsqrt":   {func(x float64) float64 { return 1 / math.Sqrt(x) }, 1.5},
		"sigmoid": {func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }, 2.5},
	} {
		for _, level := range isa.Available() {
			worst, at := 0.0, float32(0)
			for i, y := range mapped[float32](Find(level, name, F32), inputs) {
				if e := ulps(y, f.exact(float64(inputs[i]))); e > worst {
					worst, at = e, inputs[i]
				}
			}
			t.Logf("%s %s: %.2f ulps at %g", level, name, worst, at)
			if worst > f.ulps {
				t.Errorf("%s %s(%g) is %.2f ulps out, want at most %g", level, name, at, worst, f.ulps)
			}
		}
	}
}

func ulps(got float32, want float64) float64 {
	switch rounded := float64(float32(want)); {
	case math.IsNaN(want) && math.IsNaN(float64(got)), math.Float64bits(float64(got)) == math.Float64bits(rounded):
		return 0
	case math.IsNaN(float64(got)) || math.IsNaN(want) || want == 0:
		return math.Inf(1)
	}
	_, exponent := math.Frexp(want)
	return math.Abs(float64(got)-want) / math.Ldexp(1, max(exponent-24, -149))
}

func TestAccuracyOfExpInFloat64(t *testing.T) {
	var inputs []float64
	for x := -750.0; x < 709; x += 0.0371 {
		inputs = append(inputs, x, x/700)
	}
	for _, level := range isa.Available() {
		for i, y := range mapped[float64](Find(level, "exp", F64), inputs) {
			if want := math.Exp(inputs[i]); !(math.Abs(y-want) <= 0x1p-51*want+0x1p-1074) {
				t.Fatalf("%s exp(%v) = %v, want %v", level, inputs[i], y, want)
			}
		}
	}
}

func TestHalvesConvertExactly(t *testing.T) {
	var halves []uint16
	var singles []float32
	for h := range uint32(1 << 16) {
		halves = append(halves, uint16(h))
		for _, low := range []uint32{0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001} { // around the ties
			singles = append(singles, math.Float32frombits(h<<16|low))
		}
	}
	for _, level := range isa.Available() {
		for typ, f := range map[Type]struct {
			widen  func(uint16) float32
			narrow func(float32) uint16
		}{BF16: {half.FromBFloat16, half.ToBFloat16}, F16: {half.FromFloat16, half.ToFloat16}} {
			for h, x := range mapped[float32](Find(level, To(F32), typ), halves) {
				if want := f.widen(uint16(h)); ulps(x, float64(want)) != 0 {
					t.Fatalf("%s widens the %s %#x to %g, want %g", level, typ, h, x, want)
				}
			}
			for i, h := range mapped[uint16](Find(level, To(typ), F32), singles) {
				if want := f.narrow(singles[i]); h != want {
					t.Fatalf("%s narrows %g to the %s %#x, want %#x", level, singles[i], typ, h, want)
				}
			}
		}
	}
}
