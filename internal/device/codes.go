package device

// CodeBlock is how many 4-bit codes share a scale. Byte j of a block has code j in its low bits, and code j + 32 in its high ones.
const CodeBlock = 64

// CodeMatMul is C = A·Wᵀ, where each element of W is the level that its code names, times its block's scale.
// A and C are row-major matrices of one float type other than float64, and no size is 0. A row of W is a whole number of blocks.
// Codes and Scales are contiguous, and Scales is not float64. The sums are in float32.
type CodeMatMul struct {
	C, A, Codes, Scales View
	Levels              *[16]float64
}
