package flash

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// lists keeps the last few key lengths or packings on the device. Every layer of
// a model asks for the same, and a copy from the host would cost more than a small pass.
type lists struct {
	mu     sync.Mutex // is held until the launches that read a list are queued
	kept   [4]list
	oldest int
}

type list struct {
	lengths        []int // the key lengths, or the ends of the sequences
	packed, causal bool
	view           device.View
	room           int // in bytes
}

// find returns the list for a, and uploads it if it is new.
func (ls *lists) find(a *device.Attention, d Device) (device.View, error) {
	const leastRoom = 32 << 10
	lengths, packed := a.KeyLengths, a.SequenceEnds != nil
	if packed {
		lengths = a.SequenceEnds
	}
	for i := range ls.kept {
		if l := &ls.kept[i]; l.packed == packed && l.causal == a.Causal && slices.Equal(l.lengths, lengths) {
			return l.view, nil
		}
	}
	numbers := lengths
	if packed {
		numbers = piecesOf(a)
	}
	data := make([]byte, 0, len(numbers)*dtype.Int64.Size())
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, uint64(n))
	}
	l := &ls.kept[ls.oldest]
	at, room := l.view.Base, l.room
	if *l = (list{}); len(data) > room {
		var err error
		room = max(2*len(data), leastRoom)
		if at, err = d.Replace(at, room); err != nil {
			return device.View{}, err
		}
	}
	l.view, l.room = device.View{Base: at, DType: dtype.Int64, Layout: layout.RowMajor(len(numbers))}, room
	if err := d.Upload(at, data); err != nil {
		return device.View{}, err
	}
	l.lengths, l.packed, l.causal, ls.oldest = slices.Clone(lengths), packed, a.Causal, (ls.oldest+1)%len(ls.kept)
	return l.view, nil
}

// pieceLength is the most positions in a piece of a packed sequence. No tile has parts of two sequences.
const pieceLength = 64

// pieceFields are the numbers that a list has for each piece.
var pieceFields = [...]operand{pieceStarts, sequenceStarts, sequenceEnds}

// piecesOf lists the pieces of the packed sequences twice: as tiles of queries and then of keys, those with most work first.
func piecesOf(a *device.Attention) (numbers []int) {
	type fields = [len(pieceFields)]int
	var pieces []fields
	start := 0
	for _, end := range a.SequenceEnds {
		for at := start; at < end; at += pieceLength {
			pieces = append(pieces, fields{at, start, end})
		}
		start = end
	}
	for _, ofKeys := range []bool{false, true} {
		work := func(piece fields) int {
			switch at, start, end := piece[0], piece[1], piece[2]; {
			case !a.Causal:
				return end - start
			case ofKeys:
				return end - at
			default:
				return at - start
			}
		}
		slices.SortFunc(pieces, func(x, y fields) int { return cmp.Compare(work(y), work(x)) })
		for _, piece := range pieces {
			numbers = append(numbers, piece[:]...)
		}
	}
	return numbers
}

// viewList gives the current pass its views of the call's list.
func (c *call) viewList() {
	if c.views[keyLengths] = c.list; !c.packed {
		return
	}
	first, end := 0, c.list.Sizes[0]/2
	if c.pass.ofKeys() {
		first, end = end, 2*end
	}
	for i, o := range pieceFields {
		c.views[o] = c.list
		c.views[o].Layout = c.list.Slice(0, first+i, end, len(pieceFields))
	}
	c.views[piece] = c.list
	c.views[piece].Sizes[0], c.views[piece].Strides[0] = pieceLength, 0
}
