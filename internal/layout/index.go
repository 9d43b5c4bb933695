package layout

// AllBelow reports whether every index is from 0 up to but not including size.
func AllBelow[T int64 | int32 | uint8](indices []T, size int) bool {
	// One that is not sets the sign bit of itself, or of its distance from the last.
	var union, margins int64
	last := int64(size) - 1
	for ; len(indices) >= 4; indices = indices[4:] {
		a, b, c, d := int64(indices[0]), int64(indices[1]), int64(indices[2]), int64(indices[3])
		union |= a | b | c | d
		margins |= (last - a) | (last - b) | (last - c) | (last - d)
	}
	for _, index := range indices {
		union, margins = union|int64(index), margins|(last-int64(index))
	}
	return union|margins >= 0
}
