// Package units spells amounts for people to read.
package units

import (
	"fmt"
	"strconv"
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
