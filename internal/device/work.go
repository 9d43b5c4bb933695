package device

// MatMul is C = Alpha·A·B + Beta·C + Bias, for each index of the first dimension.
//
// A is [batch, m, k], B is [batch, k, n] and C is [batch, m, n]. In each, one of the last two
// dimensions has stride 1 and the other a stride of at least that one's size; the stride of a
// dimension of size 1 means nothing. The batch stride of A or B may be 0.
//
// A and B have one float type. C has the same, or float32 if they are half types, whose
// products are summed in float32. Float32 is not rounded to a shorter type on the way.
// If Beta is 0, C is not read.
type MatMul struct {
	A, B, C     View
	Bias        View // [n] with stride 1 and C's type, added to every row; none if Base is 0
	Alpha, Beta float64
}

// Sort orders each row of In, a packed [rows, n] of any type, and writes the original columns
// of the first k elements to Indices, a packed int64 [rows, k]. It is stable, and NaN is the
// largest value.
type Sort struct {
	In, Indices View
	Descending  bool
}
