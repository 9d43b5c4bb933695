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

// ShiftLeft is OpShiftLeft.
func ShiftLeft(a, count int64) int64 { return a << uint64(count) }

// ShiftRight is OpShiftRight.
func ShiftRight(a, count int64) int64 { return a >> uint64(count) }

// Atan2 is OpAtan2. Where y/x underflows, math.Atan2 loses the sign of y.
func Atan2(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }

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

// Exp is OpExp. On amd64, math.Exp overflows a little too soon.
func Exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// Pow is OpPow. For a fraction, math.Pow has the fault of math.Log.
func Pow(x, y float64) float64 {
	if x > 0 && x < 0x1p-1022 && y != math.Trunc(y) {
		whole, fraction := math.Modf(y)
		return math.Pow(x, whole) * (math.Pow(x*0x1p52, fraction) * math.Pow(0x1p-52, fraction))
	}
	return math.Pow(x, y)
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
	case OpMax, OpTileMax, OpMaxAlong:
		return Number{Float: math.Inf(-1), Int: math.MinInt64}
	case OpMin, OpTileMin, OpMinAlong:
		return Number{Float: math.Inf(1), Int: math.MaxInt64}
	}
	return Number{}
}

// Sigmoid is 1/(1 + e⁻ˣ). It takes the exponential of -|x|, which cannot overflow.
func Sigmoid(x float64) float64 {
	e := Exp(-math.Abs(x))
	if x < 0 {
		return e / (1 + e)
	}
	return 1 / (1 + e)
}
