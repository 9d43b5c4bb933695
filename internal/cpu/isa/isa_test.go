package isa

import (
	"slices"
	"strings"
	"testing"
)

func TestSettingOnlyLowersTheLevel(t *testing.T) {
	supported := []Set{{Level: Portable}, {Level: AVX2}, {Level: AVX512}, {AVX512, BF16}}
	for setting, want := range map[string]int{"": 4, "avx512bf16": 4, "avx512": 3, "avx2": 2, "portable": 1} {
		if got, err := choose(supported, setting); err != nil || !slices.Equal(got, supported[:want]) {
			t.Errorf("%q gave %v, %v", setting, got, err)
		}
	}
	for _, setting := range []string{"amx", "neon", "sse"} {
		if _, err := choose(supported, setting); err == nil || !strings.Contains(err.Error(), "use portable or avx2 or avx512 or avx512bf16") {
			t.Errorf("%q gave the error %v", setting, err)
		}
	}
}

func TestFloat32IsSplitOnlyByName(t *testing.T) {
	supported := []Set{{Level: AVX512}, {AVX512, AMX}, {AVX512, SplitAMX}}
	for setting, want := range map[string]string{"": "amx", "amx": "amx", "amxsplit": "amxsplit", "avx512": "avx512", "sse": "amx"} {
		chosen, _ := choose(supported, setting)
		if got := initial(chosen, setting).String(); got != want {
			t.Errorf("%q gave %s, want %s", setting, got, want)
		}
	}
}

func TestEachVisitsEverySetAndRestores(t *testing.T) {
	before := CurrentSet()
	var seen []Set
	for range EachSet {
		seen = append(seen, CurrentSet())
	}
	var last Set
	for range Each {
		last = CurrentSet()
	}
	for range Each {
		break
	}
	if !slices.Equal(seen, Sets()) || last != (Set{Level: before.Level}) || CurrentSet() != before {
		t.Errorf("visited %v of %v, ended the levels at %v, and left %v in place of %v", seen, Sets(), last, CurrentSet(), before)
	}
}

func TestCacheSizesArePlausible(t *testing.T) {
	if c := Cache(); c.L1 < 8<<10 || c.L1 > 1<<20 || c.L2 <= c.L1 || c.L2 > 64<<20 {
		t.Errorf("caches are %+v", c)
	}
}
