package half

import (
	"math"
	"testing"
)

type format struct {
	name     string
	fraction int // bits
	widen    func(uint16) float32
	narrow   func(float32) uint16
}

var formats = []format{{"bfloat16", 7, FromBFloat16, ToBFloat16}, {"float16", 10, FromFloat16, ToFloat16}}

func (f format) infinity() uint16 { return 0x7fff >> f.fraction << f.fraction }

// magnitude decodes bits by the definition, taking infinity as the next power of two.
func (f format) magnitude(h uint16) float64 {
	bias := int(f.infinity()>>f.fraction) / 2
	exponent, significand := int(h>>f.fraction), float64(h&(1<<f.fraction-1))
	if exponent > 0 {
		significand += math.Ldexp(1, f.fraction)
	}
	return math.Ldexp(significand, max(exponent, 1)-bias-f.fraction)
}

func TestEveryValueWidensAndReturns(t *testing.T) {
	for _, f := range formats {
		for bits := range 1 << 16 {
			h := uint16(bits)
			got, rest := float64(f.widen(h)), h&0x7fff
			if rest > f.infinity() {
				if !math.IsNaN(got) || f.narrow(f.widen(h))&0x7fff <= f.infinity() {
					t.Fatalf("%s %#x does not stay NaN", f.name, h)
				}
				continue
			}
			want := f.magnitude(rest)
			if rest == f.infinity() {
				want = math.Inf(1)
			}
			if math.Abs(got) != want || math.Signbit(got) != (h != rest) || f.narrow(f.widen(h)) != h {
				t.Fatalf("%s %#x widens to %g and returns as %#x, want magnitude %g", f.name, h, got, f.narrow(f.widen(h)), want)
			}
		}
	}
}

func TestEveryTieRoundsToEven(t *testing.T) {
	for _, f := range formats {
		for h := range f.infinity() {
			tie := float32((f.magnitude(h) + f.magnitude(h+1)) / 2)
			for x, want := range map[float32]uint16{math.Nextafter32(tie, 0): h, tie: h + h&1, math.Nextafter32(tie, math.MaxFloat32): h + 1} {
				if f.narrow(x) != want || f.narrow(-x) != want|0x8000 {
					t.Fatalf("±%g narrows to the %s %#x and %#x, want %#x", x, f.name, f.narrow(x), f.narrow(-x), want)
				}
			}
		}
		if got := f.narrow(math.MaxFloat32); got != f.infinity() {
			t.Errorf("the largest float32 narrows to the %s %#x", f.name, got)
		}
		if got := f.narrow(math.Float32frombits(0x7f800001)); got <= f.infinity() {
			t.Errorf("a NaN with only its lowest bit narrows to the %s %#x", f.name, got)
		}
	}
}
