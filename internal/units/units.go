// Package units spells amounts for people to read, and reads those that they type.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Bytes spells a size for a message, as "12 bytes" or "1.5 MiB".
func Bytes(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d bytes", n)
	}
	value, unit := binary(n)
	return fmt.Sprintf("%.1f %s", value, unit)
}

// MeasuredBytes spells a size for a table of measurements, to three digits, as "12 B" or "1.50 MiB".
func MeasuredBytes(n int64) string {
	if n < 1<<10 {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := binary(n)
	return threeDigits(value) + " " + unit
}

// Plural spells a count of things, as "1 row" or "2 rows".
func Plural[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

var sizePattern = regexp.MustCompile(`(?i)^(\d+\.?\d*|\.\d+) ?(?:([kmgt])(i?b?)|b?)$`)

// ParseBytes reads a size such as "8GiB", "8G", "1.5 GB" or "4096". Only the likes of GB count in thousands.
func ParseBytes(text string) (int64, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a size: write one as 8GiB or 500MB", text)
	}
	value, _ := strconv.ParseFloat(parts[1], 64) // too many digits make infinity
	base := 1024.0
	if parts[3] == "b" {
		base = 1000
	}
	if parts[2] != "" {
		value *= math.Pow(base, float64(1+strings.Index("kmgt", parts[2])))
	}
	return int64(min(value, 1<<62)), nil
}

// Duration spells a time to three digits, as "1.50 ms".
func Duration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return threeDigits(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return threeDigits(d.Seconds()*1e3) + " ms"
	}
	return threeDigits(d.Seconds()) + " s"
}

// binary returns n bytes in the largest unit that they fill, from KiB up.
func binary(n int64) (value float64, unit string) {
	value, names := float64(n)/(1<<10), []string{"KiB", "MiB", "GiB", "TiB", "PiB"}
	for value >= 1<<10 && len(names) > 1 {
		value, names = value/(1<<10), names[1:]
	}
	return value, names[0]
}

func threeDigits(value float64) string {
	decimals := 0
	for limit := 99.95; value < limit && decimals < 2; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
