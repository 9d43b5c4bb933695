package mpi

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/device"
)

// pieceBytes bounds one call of MPI. Its counts are 32 bits wide, and it takes temporary memory in proportion.
const pieceBytes = 4 << 20

// Transfer is Do for memory that the CPU device allocated.
func (w *World) Transfer(c comm.Call, dst, src device.Ptr) error {
	to, from := c.Bytes(), c.Bytes()
	switch c.Kind {
	case comm.AllGather:
		to *= w.Size
	case comm.ReduceScatter:
		from *= w.Size
	}
	return w.Do(c, unsafe.Slice((*byte)(dst.Host()), to), unsafe.Slice((*byte)(src.Host()), from))
}

// Do carries out a call, of any size, and spins while it waits for the other ranks.
// Broadcast and AllReduce work on dst in place. For the others, dst and src do not overlap.
func (w *World) Do(c comm.Call, dst, src []byte) error {
	switch c.Kind {
	case comm.Broadcast:
		return broadcast(dst, int(c.Root))
	case comm.AllReduce:
		return w.allReduce(reductionFor(c, w.Size), dst)
	case comm.AllGather:
		return w.allGather(dst, src)
	case comm.ReduceScatter:
		return w.reduceScatter(reductionFor(c, w.Size), dst, src)
	}
	return fmt.Errorf("%s is no transfer", c.Kind)
}

func broadcast(data []byte, root int) error {
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := call(&mpiBcast, uintptr(first(piece)), uintptr(len(piece)), typeByte, uintptr(root), commWorld); err != nil {
			return err
		}
	}
	return nil
}

func (w *World) allReduce(r reduction, data []byte) error {
	for piece := range slices.Chunk(data, pieceBytes/r.carrier.Size()*r.dtype.Size()) {
		n, carried := len(piece)/r.dtype.Size(), piece
		if r.carrier != r.dtype {
			carried = w.room(n * r.carrier.Size())
			r.widen(carried, piece)
		}
		if err := call(&mpiAllreduce, inPlace, uintptr(first(carried)), uintptr(n), r.datatype, r.op, commWorld); err != nil {
			return err
		}
		r.finish(piece, carried)
	}
	return nil
}

// perRank returns how many elements of each rank make a piece.
func (w *World) perRank(d dtype.DType) int { return max(1, pieceBytes/d.Size()/w.Size) }

func (w *World) allGather(dst, src []byte) error {
	at := 0
	for piece := range slices.Chunk(src, w.perRank(dtype.Uint8)) {
		n := len(piece)
		all := w.room(n * w.Size)
		if err := call(&mpiAllgather, uintptr(first(piece)), uintptr(n), typeByte, uintptr(first(all)), uintptr(n), typeByte, commWorld); err != nil {
			return err
		}
		for rank := range w.Size {
			copy(dst[rank*len(src)+at:], all[rank*n:][:n])
		}
		at += n
	}
	return nil
}

func (w *World) reduceScatter(r reduction, dst, src []byte) error {
	at := 0
	for piece := range slices.Chunk(dst, w.perRank(r.carrier)*r.dtype.Size()) {
		n := len(piece) / r.dtype.Size()
		share := n * r.carrier.Size()
		all := w.room(share * (w.Size + 1))
		for rank := range w.Size {
			r.widen(all[rank*share:][:share], src[rank*len(dst)+at:][:len(piece)])
		}
		mine := all[share*w.Size:]
		if err := call(&mpiReduceScatterBlock, uintptr(first(all)), uintptr(first(mine)), uintptr(n), r.datatype, r.op, commWorld); err != nil {
			return err
		}
		r.finish(piece, mine)
		at += len(piece)
	}
	return nil
}

// Exchange returns every rank's message, whatever their lengths.
func (w *World) Exchange(message []byte) ([][]byte, error) {
	const word = 8
	words := make([]byte, word*w.Size)
	if err := w.allGather(words, binary.LittleEndian.AppendUint64(nil, uint64(len(message)))); err != nil {
		return nil, err
	}
	lengths := make([]int, w.Size)
	for rank := range lengths {
		lengths[rank] = int(binary.LittleEndian.Uint64(words[word*rank:]))
	}
	padded := make([]byte, slices.Max(lengths))
	copy(padded, message)
	all, messages := make([]byte, len(padded)*w.Size), make([][]byte, w.Size)
	for rank, length := range lengths {
		messages[rank] = all[rank*len(padded):][:length]
	}
	return messages, w.allGather(all, padded)
}
