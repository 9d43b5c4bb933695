package units

import (
	"math"
	"testing"
	"time"
)

func TestAmountsAreSpelledInTheLargestUnitThatTheyFill(t *testing.T) {
	for _, c := range [][2]string{
		{Bytes(1023), "1023 bytes"},
		{Bytes(1024), "1.0 KiB"},
		{Bytes(3 << 19), "1.5 MiB"},
		{Bytes(math.MaxInt64), "8192.0 PiB"},
		{MeasuredBytes(0), "0 B"},
		{MeasuredBytes(3 << 19), "1.50 MiB"},
		{MeasuredBytes(10<<30 - 1), "10.0 GiB"},
		{MeasuredBytes(512 << 10), "512 KiB"},
		{Duration(1500 * time.Nanosecond), "1.50 µs"},
		{Duration(25 * time.Millisecond), "25.0 ms"},
		{Duration(2 * time.Minute), "120 s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestSizesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "12b": 12, "8GiB": 8 << 30, "8g": 8 << 30, "8Gi": 8 << 30, " 1.5 GB": 15e8, ".5KiB": 512, "99999999999T": 1 << 62,
		"": -1, "GiB": -1, "-1G": -1, "1,5GB": -1, "8 gigs": -1, "1e3": -1,
	} {
		if got, err := ParseBytes(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q: got %d and %v, want %d", text, got, err, want)
		}
	}
}
