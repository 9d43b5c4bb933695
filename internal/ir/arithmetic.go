package ir

import "math"

// Quotient is OpDiv on integers.
func Quotient(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// Remainder is OpMod on integers.
func Remainder(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	return a % b
}

// Truncate is OpCast from a float to an integer. Go leaves the cases out of range to the processor.
func Truncate(x float64) int64 {
	switch {
	case math.IsNaN(x):
		return 0
	case x >= 0x1p63:
		return math.MaxInt64
	case x <= -0x1p63:
		return math.MinInt64
	}
	return int64(x)
}

// Log is OpLog. On amd64, math.Log takes a subnormal for a larger number.
func Log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}

// Identity returns what a fold or a reduction of a tile gives over no lanes.
func Identity(op Op) Number {
	switch op {
	case OpMax, OpTileMax:
		return Number{Float: math.Inf(-1), Int: math.MinInt64}
	case OpMin, OpTileMin:
		return Number{Float: math.Inf(1), Int: math.MaxInt64}
	}
	return Number{}
}
