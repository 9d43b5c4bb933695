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
	case "random":
		src = [3]Type{I64, I64, I64}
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

// fill writes multiples of ⅛, whose sums and products are exact, and a few special values. Integers have every size, and often tie.
func fill(memory []byte, t Type, random *rand.Rand) {
	for at := 0; at < len(memory); at += t.Size() {
		x := float64(random.IntN(65)-32) / 8
		if special := random.IntN(400); special < 3 {
			x = []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[special]
		}
		n := int64(random.Uint64()) >> min(random.IntN(100), 63)
		if t == Mask {
			n >>= 63
		}
		interp.Encode(address(memory[at:]), storage(t), ir.Number{Float: x, Int: n})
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
		if tolerance == 0 && t != BF16 && t != F16 || !near {
			return at
		}
	}
	return -1
}

func mapped[D, S any](f Func, sources ...[]S) []D {
	dst := make([]D, len(sources[0]))
	b := Block{Rows: 1, N: len(dst), Dst: Operand{Ptr: address(dst), Lane: sizeOf[D]()}}
	for i, src := range sources {
		b.Src[i] = Operand{Ptr: address(src), Lane: sizeOf[S]()}
	}
	f(&b)
	runtime.KeepAlive(sources)
	return dst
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
