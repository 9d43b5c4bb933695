package dtype

import "testing"

func TestFacts(t *testing.T) {
	for d, want := range map[DType]struct {
		name                  string
		size                  int
		valid, float, integer bool
	}{
		Float64: {"float64", 8, true, true, false}, Float32: {"float32", 4, true, true, false},
		BFloat16: {"bfloat16", 2, true, true, false}, Float16: {"float16", 2, true, true, false},
		Int64: {"int64", 8, true, false, true}, Int32: {"int32", 4, true, false, true},
		Uint8: {"uint8", 1, true, false, true}, Bool: {"bool", 1, true, false, false},
		0: {name: "dtype(0)"}, Bool + 1: {name: "dtype(9)"},
	} {
		if d.String() != want.name || d.Size() != want.size || d.Valid() != want.valid || d.IsFloat() != want.float || d.IsInt() != want.integer {
			t.Errorf("%s has size %d, valid %t, float %t, int %t; want %+v", d, d.Size(), d.Valid(), d.IsFloat(), d.IsInt(), want)
		}
	}
}

func TestPromote(t *testing.T) {
	for _, c := range [][3]DType{
		{Float32, Float64, Float64}, {BFloat16, Float16, Float32}, {BFloat16, BFloat16, BFloat16}, {Float16, Float32, Float32},
		{Int64, Float16, Float16}, {Int64, BFloat16, BFloat16}, {Int32, Int64, Int64}, {Uint8, Int32, Int32},
		{Bool, Uint8, Uint8}, {Bool, Bool, Bool}, {Bool, Float32, Float32},
	} {
		if Promote(c[0], c[1]) != c[2] || Promote(c[1], c[0]) != c[2] {
			t.Errorf("%s with %s gives %s and %s, want %s", c[0], c[1], Promote(c[0], c[1]), Promote(c[1], c[0]), c[2])
		}
	}
}
