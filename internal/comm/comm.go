// Package comm describes the operations that all ranks of a job do together.
// Packages mpi and nccl carry them out.
package comm

import (
	"fmt"

	"github.com/slate/slate/dtype"
)

// Kind is an operation.
type Kind uint8

// The kinds. The last three move no tensor.
const (
	Broadcast Kind = iota + 1
	AllReduce
	AllGather
	ReduceScatter
	Barrier
	Exchange // of messages of any length
	End      // of the rank's program
)

func (k Kind) String() string {
	return name(k, "Broadcast", "AllReduce", "AllGather", "ReduceScatter", "Barrier", "Agree or a set-up step", "the end of its program")
}

// Op is how a reduction combines elements.
type Op uint8

// The reductions.
const (
	Sum Op = iota + 1
	Mean
	Min
	Max
)

func (o Op) String() string { return name(o, "Sum", "Mean", "Min", "Max") }

// name returns the name of a value that counts from 1.
func name[T ~uint8](value T, names ...string) string {
	if value < 1 || int(value) > len(names) {
		return fmt.Sprintf("unknown (%d)", uint8(value))
	}
	return names[value-1]
}

// Call is one operation. It must be the same on every rank, and has a fixed size so that they can compare it.
type Call struct {
	Kind  Kind
	Op    Op
	DType dtype.DType
	OnGPU bool
	Root  int32
	// Count is the number of elements. For AllGather and ReduceScatter it is one rank's share.
	Count int64
	// Tag tells apart calls that look alike, such as two buckets of gradients.
	Tag uint32
}

// Bytes returns the size of Count elements.
func (c Call) Bytes() int { return int(c.Count) * c.DType.Size() }

func (c Call) String() string {
	text := c.Kind.String()
	if c.DType != 0 {
		text += fmt.Sprintf(" of %d %s", c.Count, c.DType)
	}
	if c.Op != 0 {
		text += fmt.Sprintf(" by %s", c.Op)
	}
	if c.Kind == Broadcast {
		text += fmt.Sprintf(" from rank %d", c.Root)
	}
	if c.OnGPU {
		text += " on a GPU"
	}
	if c.Tag != 0 {
		text += fmt.Sprintf(" (gradients %08x)", c.Tag)
	}
	return text
}
