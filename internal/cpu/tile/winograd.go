package tile

import "github.com/slate/slate/internal/device"

// Patch is one transform of Winograd's F(2×2, 3×3), on rows of N elements. N is a multiple of PatchLanes.
// Pixels are the rows of a square of an image, line by line. Row i of the 16 transformed ones is at Terms + i·Step.
type Patch struct {
	Pixels  [16]device.Ptr
	Terms   device.Ptr
	Step, N int
}

// PatchLanes is the length of the longest vector.
const PatchLanes = 16

// spreadPatch makes the terms of 4×4 pixels d: Bᵀ·d·B.
func spreadPatch[T Float](x Patch) {
	spread := func(a, b, c, d T) [4]T { return [4]T{a - c, b + c, c - b, b - d} }
	for n, size := 0, sizeOf[T](); n < x.N*size; n += size {
		var columns [4][4]T
		for j := range columns {
			columns[j] = spread(*at[T](x.Pixels[j], n), *at[T](x.Pixels[4+j], n), *at[T](x.Pixels[8+j], n), *at[T](x.Pixels[12+j], n))
		}
		for i := range 4 {
			for j, term := range spread(columns[0][i], columns[1][i], columns[2][i], columns[3][i]) {
				*at[T](x.Terms, (4*i+j)*x.Step+n) = term
			}
		}
	}
}

// collectPatch makes the first 2×2 pixels from the terms m: Aᵀ·m·A.
func collectPatch[T Float](x Patch) {
	collect := func(a, b, c, d T) [2]T { return [2]T{b + c + a, b - c - d} }
	for n, size := 0, sizeOf[T](); n < x.N*size; n += size {
		term := func(i int) T { return *at[T](x.Terms, i*x.Step+n) }
		var lines [4][2]T
		for i := range lines {
			lines[i] = collect(term(4*i), term(4*i+1), term(4*i+2), term(4*i+3))
		}
		for j := range 2 {
			column := collect(lines[0][j], lines[1][j], lines[2][j], lines[3][j])
			*at[T](x.Pixels[j], n), *at[T](x.Pixels[2+j], n) = column[0], column[1]
		}
	}
}
