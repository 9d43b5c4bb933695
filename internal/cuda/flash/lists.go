package flash

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// pieceLength is the most positions in a piece of a packed sequence. No tile has parts of two sequences.
const pieceLength = 64

// pieceFields are the numbers that a list has for each piece.
var pieceFields = [...]operand{pieceStarts, sequenceStarts, sequenceEnds}

// listsOf returns the key lengths, or for each of the passes the pieces of the packed sequences, those with most work first.
func listsOf(a *device.Attention, passes ...pass) (lists []int) {
	if a.SequenceEnds == nil {
		return a.KeyLengths
	}
	type fields = [len(pieceFields)]int
	var pieces []fields
	start := 0
	for _, end := range a.SequenceEnds {
		for at := start; at < end; at += pieceLength {
			pieces = append(pieces, fields{at, start, end})
		}
		start = end
	}
	for _, p := range passes {
		work := func(piece fields) int {
			switch at, start, end := piece[0], piece[1], piece[2]; {
			case !a.Causal:
				return end - start
			case p.ofKeys():
				return end - at
			default:
				return at - start
			}
		}
		slices.SortFunc(pieces, func(x, y fields) int { return cmp.Compare(work(y), work(x)) })
		for _, piece := range pieces {
			lists = append(lists, piece[:]...)
		}
	}
	return lists
}

func encode(lists []int) []byte {
	data := make([]byte, 0, len(lists)*dtype.Int64.Size())
	for _, n := range lists {
		data = binary.LittleEndian.AppendUint64(data, uint64(n))
	}
	return data
}

// viewLists gives the current pass its views of the lists.
func (c *call) viewLists() {
	all := device.View{Base: c.uploaded, DType: dtype.Int64, Layout: layout.RowMajor(len(c.lists))}
	if c.views[keyLengths] = all; !c.packed {
		return
	}
	first, end := 0, len(c.lists)
	switch {
	case c.pass.ofKeys():
		first = end / 2
	case c.pass != forwardPass:
		end /= 2
	}
	for i, o := range pieceFields {
		c.views[o] = all
		c.views[o].Layout = all.Slice(0, first+i, end, len(pieceFields))
	}
	c.views[piece] = all
	c.views[piece].Sizes[0], c.views[piece].Strides[0] = pieceLength, 0
}
