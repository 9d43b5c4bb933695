// Package ceil rounds sizes up. None is negative.
package ceil

// Div returns how many pieces of the given length cover n.
func Div(n, length int) int { return (n + length - 1) / length }

// Multiple returns the least multiple of unit that is at least n.
func Multiple(n, unit int) int { return Div(n, unit) * unit }
