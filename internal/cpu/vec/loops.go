package vec

import "unsafe"

// The compiler does not inline a function passed to unary or binary, so the commonest operations have their own loops.
// Nor does it inline anything into a loop whose maker it has inlined, so the makers forbid that.

func (b *Block) row(r int) (dst, x, y Operand) {
	return b.Dst.From(r), b.Src[0].From(r), b.Src[1].From(r)
}

//go:noinline
func unary[S, D any](f func(S) D) Func {
	return func(b *Block) {
		for r := range b.Rows {
			dst, x, _ := b.row(r)
			for i := range b.N {
				*At[D](dst, i) = f(*At[S](x, i))
			}
		}
	}
}

//go:noinline
func binary[S, D any](f func(S, S) D) Func {
	return func(b *Block) {
		for r := range b.Rows {
			dst, x, y := b.row(r)
			for i := range b.N {
				*At[D](dst, i) = f(*At[S](x, i), *At[S](y, i))
			}
		}
	}
}

func sizeOf[T any]() int {
	var element T
	return int(unsafe.Sizeof(element))
}

func move[T any](b *Block) {
	const short = 8 // elements that take less time than a call of copy
	for r := range b.Rows {
		dst, x, _ := b.row(r)
		if b.N > short && dst.Lane == sizeOf[T]() && x.Lane == dst.Lane {
			copy(unsafe.Slice(At[T](dst, 0), b.N), unsafe.Slice(At[T](x, 0), b.N))
			continue
		}
		for i := range b.N {
			*At[T](dst, i) = *At[T](x, i)
		}
	}
}

func convert[S, D number](b *Block) {
	for r := range b.Rows {
		dst, x, _ := b.row(r)
		for i := range b.N {
			*At[D](dst, i) = D(*At[S](x, i))
		}
	}
}

func add[T number](b *Block) {
	for r := range b.Rows {
		dst, x, y := b.row(r)
		for i := range b.N {
			*At[T](dst, i) = *At[T](x, i) + *At[T](y, i)
		}
	}
}

func subtract[T number](b *Block) {
	for r := range b.Rows {
		dst, x, y := b.row(r)
		for i := range b.N {
			*At[T](dst, i) = *At[T](x, i) - *At[T](y, i)
		}
	}
}

func multiply[T number](b *Block) {
	for r := range b.Rows {
		dst, x, y := b.row(r)
		for i := range b.N {
			*At[T](dst, i) = *At[T](x, i) * *At[T](y, i)
		}
	}
}

func divide[T float](b *Block) {
	for r := range b.Rows {
		dst, x, y := b.row(r)
		for i := range b.N {
			*At[T](dst, i) = *At[T](x, i) / *At[T](y, i)
		}
	}
}

// multiplyAdd gives ±x·y ± z, with the signs of the product and of z.
//
//go:noinline
func multiplyAdd[T number](productSign, addendSign int) Func {
	return func(b *Block) {
		s, t := T(productSign), T(addendSign)
		for r := range b.Rows {
			dst, x, y := b.row(r)
			z := b.Src[2].From(r)
			for i := range b.N {
				product := *At[T](x, i) * *At[T](y, i)
				*At[T](dst, i) = s*product + t**At[T](z, i)
			}
		}
	}
}

// where chooses bits, since a branch would often be mispredicted.
func where[T int32 | int64](b *Block) {
	for r := range b.Rows {
		dst, condition, x := b.row(r)
		y := b.Src[2].From(r)
		for i := range b.N {
			m := T(*At[mask](condition, i))
			*At[T](dst, i) = *At[T](x, i)&m | *At[T](y, i)&^m
		}
	}
}

// run is how many terms a sum adds up before it adds them to the total, which keeps its error small.
const run = 32

func sum[T number](b *Block) {
	for r := range b.Rows {
		dst, x, _ := b.row(r)
		var total T
		for start := 0; start < b.N; start += run {
			var part T
			for i := start; i < min(start+run, b.N); i++ {
				part += *At[T](x, i)
			}
			total += part
		}
		*At[T](dst, 0) = total
	}
}

func dot[T number](b *Block) {
	for r := range b.Rows {
		dst, x, y := b.row(r)
		var total T
		for start := 0; start < b.N; start += run {
			var part T
			for i := start; i < min(start+run, b.N); i++ {
				part += *At[T](x, i) * *At[T](y, i)
			}
			total += part
		}
		*At[T](dst, 0) = total
	}
}

//go:noinline
func fold[T any](f func(T, T) T) Func {
	return func(b *Block) {
		for r := range b.Rows {
			dst, x, _ := b.row(r)
			total := *At[T](x, 0)
			for i := 1; i < b.N; i++ {
				total = f(total, *At[T](x, i))
			}
			*At[T](dst, 0) = total
		}
	}
}
