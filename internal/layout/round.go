package layout

// CeilDiv returns how many pieces of the given length cover n, which is not negative.
func CeilDiv(n, length int) int { return (n + length - 1) / length }

// RoundUp returns the least multiple of unit that is at least n, which is not negative.
func RoundUp(n, unit int) int { return CeilDiv(n, unit) * unit }
