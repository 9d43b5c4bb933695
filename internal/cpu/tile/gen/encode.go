package main

import (
	"encoding/binary"
	"fmt"

	. "github.com/mmcloughlin/avo/build" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand" //nolint:revive // so that the code reads as assembly
	"github.com/mmcloughlin/avo/reg"
)

// Go's assembler has neither AVX512-BF16 nor AMX, so their instructions are encoded here. They name physical registers.

// encoded is the bytes of an instruction, and its name in Intel's manual.
type encoded struct {
	bytes []byte
	name  string
}

// emit adds an instruction that needs the values of some registers. A label is the one operand that avo prints as it stands.
func (e encoded) emit(reads ...Op) {
	text := fmt.Sprintf("$0x%02x", e.bytes[0])
	for _, b := range e.bytes[1:] {
		text += fmt.Sprintf("; BYTE $0x%02x", b)
	}
	Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []Op{LabelRef(text + " // " + e.name)}, Inputs: reads})
}

// The prefixes that the pp field of VEX and EVEX stands for.
const prefixNone, prefix66, prefixF3, prefixF2 = 0, 1, 2, 3

// evex emits an instruction of the map 0F38 on three ZMM registers.
func evex(name string, prefix, opcode byte, dst, a, b int) {
	not := func(number, bit, to int) byte { return byte(^number>>bit&1) << to }
	encoded{[]byte{
		0x62, not(dst, 3, 7) | not(b, 4, 6) | not(b, 3, 5) | not(dst, 4, 4) | 2, byte(^a&15)<<3 | 4 | prefix, 0x40 | not(a, 4, 3),
		opcode, byte(0xc0 | dst&7<<3 | b&7),
	}, fmt.Sprintf("%s zmm%d, zmm%d, zmm%d", name, dst, a, b)}.emit(zmm(dst), zmm(a), zmm(b))
}

// dotPairs adds to each lane of sum the two products of that lane's pairs.
func dotPairs(sum, a, b int) { evex("vdpbf16ps", prefixF3, 0x52, sum, a, b) }

// narrowBoth rounds two vectors of float32 to one of bfloat16.
func narrowBoth(dst, low, high int) { evex("vcvtne2ps2bf16", prefixF2, 0x72, dst, high, low) }

// vex returns an instruction of the map 0F38 with tile in its vvvv field.
func vex(prefix, opcode byte, tile int, rest ...byte) []byte {
	return append([]byte{0xc4, 0xe2, byte(^tile&15)<<3 | prefix, opcode}, rest...)
}

// configureTiles gives all eight tiles 16 rows of 64 bytes. A goroutine may change threads between calls, so each call does that.
func configureTiles() {
	const palette, rowBytes, rows = 1, 0x0040_0040_0040_0040, 0x1010_1010_1010_1010
	LEAQ(table("tileShapes", palette, 0, rowBytes, rowBytes, 0, 0, rows, 0), reg.RAX)
	encoded{vex(prefixNone, 0x49, 0, 0), "ldtilecfg [rax]"}.emit(reg.RAX)
}

// releaseTiles spares the system from saving them.
func releaseTiles() { encoded{vex(prefixNone, 0x49, 0, 0xc0), "tilerelease"}.emit() }

func zeroTile(tile int) {
	encoded{vex(prefixF2, 0x49, 0, byte(0xc0|tile<<3)), fmt.Sprintf("tilezero tmm%d", tile)}.emit()
}

func multiplyTiles(sum, a, b int) {
	encoded{vex(prefixF3, 0x5c, b, byte(0xc0|sum<<3|a)), fmt.Sprintf("tdpbf16ps tmm%d, tmm%d, tmm%d", sum, a, b)}.emit()
}

// tileMove is an instruction that moves a tile from or to rows of memory.
type tileMove struct {
	name   string
	prefix byte
}

var loadTile, streamTile, storeTile = tileMove{"tileloadd", prefixF2}, tileMove{"tileloaddt1", prefix66}, tileMove{"tilestored", prefixF3}

// emit takes a base and a stride among the first eight registers.
func (m tileMove) emit(tile int, base, stride reg.GPPhysical, offset int) {
	address := binary.LittleEndian.AppendUint32([]byte{byte(0x84 | tile<<3), byte(stride.PhysicalIndex()<<3 | base.PhysicalIndex())}, uint32(offset))
	encoded{vex(m.prefix, 0x4b, 0, address...), fmt.Sprintf("%s tmm%d, %d(%s)(%s*1)", m.name, tile, offset, base.Asm(), stride.Asm())}.emit(base, stride)
}
