package tensor

import (
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
)

// Tensor is a handle to a strided view of a storage. It belongs to a frame of a [Scope], and is
// released when that ends. Using it afterwards is an error, never a read of freed memory.
//
// Dimensions may be given as negative numbers, which count from the end.
type Tensor struct {
	scope     *Scope
	st        *storage.Storage // nil unless the handle is open
	l         *layout.Layout   // never changes, so tensors share it freely
	h         *history         // shared by all views; nil for an alias that is outside autograd
	symbol    *symbol          // inside Fuse
	site      site.Site        // where the handle was made or, once it has ended, where that happened
	frame     int32
	slot      int32 // its place in the frame
	dtype     dtype.DType
	access    access
	state     state
	lost      bool // it stands in its frame for a handle that the program can no longer reach
	abandoned bool // its storage knows that
	unseen    bool // the scope's, when the handle was made
}

type state uint8

const (
	open     state = iota
	offered        // open, and to be consumed by the next op
	symbolic       // stands for a value inside Fuse
	released
	expired
	donated
	taken
)

// access is why a handle is read-only, if it is.
type access uint8

const (
	writable access = iota
	detached
	lent     // to a Function
	incoming // a gradient given to a Function, which others may be waiting for too
	paramValue
	paramGrad
)

var readOnlyReasons = [...]string{
	detached:   "the destination comes from Detach, which is read-only: Clone it, or use Untracked to write around autograd",
	lent:       "inside a Function, inputs and saved tensors are read-only: get a writable tensor with Take",
	incoming:   "an incoming gradient may be shared, so it is read-only, even through Untracked: get a writable tensor with Take",
	paramValue: "the destination belongs to a Param: write it inside Scope.Update, or its gradient inside Scope.UpdateGrad",
	paramGrad:  "the destination is the gradient of a Param: write it inside Scope.UpdateGrad",
}

// layoutFor returns the layout, which a handle keeps after it has ended.
func (t *Tensor) layoutFor(op string) *layout.Layout {
	if t == nil || t.l == nil {
		panic(NewError(ErrArgument, op, "%s", nilReason))
	}
	return t.l
}

// Scope returns the root scope that the tensor belongs to.
func (t *Tensor) Scope() *Scope {
	t.layoutFor("Scope")
	return t.scope
}

// DType returns the type of the elements.
func (t *Tensor) DType() dtype.DType {
	t.layoutFor("DType")
	return t.dtype
}

// Shape returns the size of each dimension, in a new slice.
func (t *Tensor) Shape() []int { return slices.Clone(t.layoutFor("Shape").Shape()) }

// Strides returns how many elements apart the neighbours along each dimension are.
func (t *Tensor) Strides() []int {
	l := t.layoutFor("Strides")
	return slices.Clone(l.Strides[:l.Rank])
}

// Dim returns the number of dimensions, which is 0 for a scalar and at most 8.
func (t *Tensor) Dim() int { return t.layoutFor("Dim").Rank }

// Size returns the size of one dimension.
func (t *Tensor) Size(dim int) int {
	l := t.layoutFor("Size")
	if dim < -l.Rank || dim >= l.Rank {
		panic(NewError(ErrIndex, "Size", "there is no dimension %d", dim).with(t))
	}
	return l.Sizes[(dim+l.Rank)%l.Rank]
}

// Numel returns the number of elements.
func (t *Tensor) Numel() int { return t.layoutFor("Numel").Len() }

// IsContiguous reports whether the elements are packed in row-major order.
func (t *Tensor) IsContiguous() bool { return t.layoutFor("IsContiguous").Contiguous() }

// Version returns the number of writes made to the tensor's storage, through any view.
func (t *Tensor) Version() int {
	t.Scope().inspect("Version", t)
	return t.st.Version()
}

// SharesStorage reports whether t and u are views of one storage.
func (t *Tensor) SharesStorage(u *Tensor) bool {
	t.Scope().inspect("SharesStorage", t, u)
	return t.st == u.st
}

// Release ends the handle before its frame does. Other views and the graph keep what they need.
// Releasing a handle that has ended does nothing.
func (t *Tensor) Release() {
	if t != nil && t.st != nil {
		t.scope.inspect("Release", t)
		t.close(released, site.Here())
	}
}

func (t *Tensor) view() storage.View { return storage.View{Storage: t.st, Layout: t.l} }

// outside is raw for the user, who gets no write to an incoming gradient that way.
func (t *Tensor) outside(a access) *Tensor {
	if t.access == incoming {
		a = incoming
	}
	return t.raw(t.l, a)
}
