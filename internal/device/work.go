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

// Attention is Out = softmax(Scale·Q·Kᵀ)·V, computed without ever storing the scores.
//
// Q is [B, H, L, D], K is [B, G, S, D], V is [B, G, S, E] and Out is [B, H, L, E], all of one
// float type, with stride 1 in the last dimension and any strides in the others. Head h uses
// head h/(H/G) of K and V. No size is 0. If Causal, then L ≤ S, and the queries are the last L
// positions: query i sees keys 0 to S-L+i.
type Attention struct {
	Q, K, V, Out View
	// LogSumExp is [B, H, L], packed, in float64 for float64 and else in float32. The forward
	// pass writes the natural log of each softmax's denominator there, and the backward reads it.
	LogSumExp View
	Scale     float64
	Causal    bool
}

// CoarseLogSumExp is the size of a LogSumExp beyond which its rounding would show in the weights. A backward
// then finds the largest score and the sum of the weights again, unless a vendor's library runs it.
const CoarseLogSumExp = 256

// AttentionGrads are the gradients of an Attention, each with the shape, type and stride rules
// of its namesake. Out is read. Q, K and V are overwritten, and overlap nothing else.
type AttentionGrads struct {
	Out, Q, K, V View
}

// Sort orders each row of In, a packed [rows, n] of any type, and writes the original columns
// of the first k elements to Indices, a packed int64 [rows, k]. It is stable, and NaN is the
// largest value.
type Sort struct {
	In, Indices View
	Descending  bool
}
