package arm

import "fmt"

// Address is a register and an offset, which is a multiple of the bytes that are moved. Only LoadVector takes a negative one.
type Address struct {
	Base   X
	Offset int
}

// At returns the address that many bytes after x.
func (x X) At(offset int) Address { return Address{x, offset} }

func (a Address) String() string { return fmt.Sprintf("%d(%v)", a.Offset, a.Base) }

// Direction is Load or Store.
type Direction uint32

// The directions, as the bit that tells them apart.
const (
	Store Direction = 0
	Load  Direction = 1 << 22
)

func (d Direction) prefix() string { return map[Direction]string{Store: "st", Load: "ld"}[d] }

// width returns the bits that choose among moves of 1 to 16 bytes.
func width(bytes int) uint32 { return log2(bytes)&3<<30 | log2(bytes)>>2<<23 }

// nearBytes is how far an unscaled offset reaches either way.
const nearBytes = 256

// Access moves the first bytes of a register. A load clears the rest.
func (f *File) Access(d Direction, bytes int, v V, at Address) {
	f.word(0x3d000000|uint32(d)|width(bytes)|uint32(at.Offset/bytes)<<10|uint32(at.Base)<<5|uint32(v),
		"%sr %s%d, [x%d, #%d]", d.prefix(), letter(bytes), v, at.Base, at.Offset)
}

// LoadVector loads a whole register, by an unscaled offset where that reaches: such a load needs no integer pipe on a Neoverse N1.
func (f *File) LoadVector(v V, at Address) {
	if at.Offset >= nearBytes {
		f.Access(Load, 16, v, at)
		return
	}
	f.word(0x3cc00000|uint32(at.Offset)&0x1ff<<12|uint32(at.Base)<<5|uint32(v), "ldur q%d, [x%d, #%d]", v, at.Base, at.Offset)
}

// AccessIndexed is Access at the sum of two registers.
func (f *File) AccessIndexed(d Direction, bytes int, v V, base, index X) {
	f.word(0x3c206800|uint32(d)|width(bytes)|uint32(index)<<16|uint32(base)<<5|uint32(v),
		"%sr %s%d, [x%d, x%d]", d.prefix(), letter(bytes), v, base, index)
}

// AccessAll moves whole registers that lie side by side in memory, two at a time.
func (f *File) AccessAll(d Direction, vs []V, at Address) {
	for ; len(vs) >= 2; vs, at.Offset = vs[2:], at.Offset+32 {
		f.word(0xad000000|uint32(d)|uint32(at.Offset/16)<<15|uint32(vs[1])<<10|uint32(at.Base)<<5|uint32(vs[0]),
			"%sp q%d, q%d, [x%d, #%d]", d.prefix(), vs[0], vs[1], at.Base, at.Offset)
	}
	if len(vs) == 1 {
		f.Access(d, 16, vs[0], at)
	}
}

// AccessLanes moves the first count lanes of 4 or 8 bytes, where count holds at least 1. It overwrites scratch.
func (f *File) AccessLanes(d Direction, size int, v V, at Address, count, scratch X) {
	f.Switch(count, 16/size, 1, func(lanes int) {
		if lanes != 3 {
			f.Access(d, lanes*size, v, at)
			return
		}
		f.Access(d, 8, v, at)
		f.Do("ADD", Imm(at.Offset+8), at.Base, scratch)
		f.word(0x4d008000|uint32(d)|uint32(scratch)<<5|uint32(v), "%s1 {v%d.s}[2], [x%d]", d.prefix(), v, scratch)
	})
}

// Broadcast fills every lane from one element in memory.
func (f *File) Broadcast(size int, v V, at X) {
	f.word(0x4d40c000|log2(size)<<10|uint32(at)<<5|uint32(v), "ld1r {v%d.%s}, [x%d]", v, arrangement(size, 16), at)
}

// Prefetch asks the first cache for the line at the sum of two registers.
func (f *File) Prefetch(base, index X) {
	f.word(0xf8a06800|uint32(index)<<16|uint32(base)<<5, "prfm pldl1keep, [x%d, x%d]", base, index)
}
