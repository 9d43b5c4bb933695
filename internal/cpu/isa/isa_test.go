package isa

import (
	"slices"
	"strings"
	"testing"
)

func TestSettingOnlyLowersTheLevel(t *testing.T) {
	for _, c := range []struct {
		supported Level
		setting   string
		want      Level
		complaint string
	}{
		{AVX512, "", AVX512, ""},
		{AVX512, "avx2", AVX2, ""},
		{AVX2, "portable", Portable, ""},
		{AVX2, "avx512", AVX2, "lacks: use avx2"},
		{AVX2, "sse", AVX2, `SLATE_CPU="sse" is not a vector level`},
	} {
		got, err := choose(c.supported, c.setting)
		if got != c.want || (err == nil) != (c.complaint == "") || err != nil && !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%q on %v gave %v, %v", c.setting, c.supported, got, err)
		}
	}
}

func TestEachVisitsEveryLevelAndRestores(t *testing.T) {
	before := Current()
	var seen []Level
	for range Each {
		seen = append(seen, Current())
	}
	for range Each {
		break
	}
	if !slices.Equal(seen, Available()) || Current() != before {
		t.Errorf("visited %v of %v, and left %v in place of %v", seen, Available(), Current(), before)
	}
}

func TestCacheSizesArePlausible(t *testing.T) {
	if c := Cache(); c.L1 < 8<<10 || c.L1 > 1<<20 || c.L2 <= c.L1 || c.L2 > 64<<20 {
		t.Errorf("caches are %+v", c)
	}
}
