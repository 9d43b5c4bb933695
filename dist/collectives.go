package dist

import (
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/tensor"
)

var core = bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]()

// Op is how a reduction combines the ranks' elements. Every rank gets the same bits.
type Op uint8

// The reductions. Mean is for float tensors only. For bool tensors, Min is "all" and Max is "any",
// and there is no Sum. The Min or Max of a NaN and a number may be either.
const (
	Sum  = Op(comm.Sum)
	Mean = Op(comm.Mean)
	Min  = Op(comm.Min)
	Max  = Op(comm.Max)
)

// String returns the name of the constant.
func (o Op) String() string { return comm.Op(o).String() }

// Broadcast overwrites t, on every rank, with the t of rank root.
func (g *Group) Broadcast(t *tensor.Tensor, root int) {
	call := g.callOn(comm.Broadcast, t)
	if root < 0 || root >= g.size {
		refuse(call, tensor.ErrArgument, "there is no rank %d in a group of %d", root, g.size)
	}
	call.Root = int32(root)
	if g.rank == root {
		g.startAsync(call, t, t)
	} else {
		g.startAsync(call, t, nil)
	}
}

// AllReduce overwrites t, on every rank, with the reduction of all the ranks' t, element by element.
func (g *Group) AllReduce(t *tensor.Tensor, op Op) {
	g.startAsync(reducing(g.callOn(comm.AllReduce, t), op), t, t)
}

// AllGather fills dst, on every rank, with the src of rank 0, then that of rank 1, and so on.
// Dst has Size times as many elements as src, and both are taken in row-major order.
func (g *Group) AllGather(dst, src *tensor.Tensor) {
	call := g.callOn(comm.AllGather, src)
	g.mustHoldShares(call, dst, src)
	g.startAsync(call, dst, src)
}

// ReduceScatter reduces the ranks' src as AllReduce does, cuts the result into Size equal parts in
// row-major order, and puts in dst the part that has this rank's number.
func (g *Group) ReduceScatter(dst, src *tensor.Tensor, op Op) {
	call := reducing(g.callOn(comm.ReduceScatter, dst), op)
	g.mustHoldShares(call, src, dst)
	g.startAsync(call, dst, src)
}

func (g *Group) callOn(kind comm.Kind, t *tensor.Tensor) comm.Call {
	g.mustBeOpen(kind.String())
	return comm.Call{Kind: kind, DType: t.DType(), Count: int64(t.Numel())}
}

func refuse(call comm.Call, kind error, format string, args ...any) {
	panic(tensor.NewError(kind, call.Kind.String(), format, args...))
}

func reducing(call comm.Call, op Op) comm.Call {
	switch {
	case op < Sum || op > Max:
		refuse(call, tensor.ErrArgument, "the reduction must be Sum, Mean, Min or Max")
	case op == Mean && !call.DType.IsFloat(), op == Sum && call.DType == dtype.Bool:
		refuse(call, tensor.ErrDType, "there is no %s of %s elements: convert them with To", op, call.DType)
	}
	call.Op = comm.Op(op)
	return call
}

func (g *Group) mustHoldShares(call comm.Call, whole, share *tensor.Tensor) {
	if whole.DType() != share.DType() {
		refuse(call, tensor.ErrDType, "%s and %s are mixed: convert one with To", whole.DType(), share.DType())
	}
	if whole.Numel() != g.size*share.Numel() {
		refuse(call, tensor.ErrShape, "%d ranks with a share of %v make %d elements, but the whole is %v",
			g.size, share.Shape(), g.size*share.Numel(), whole.Shape())
	}
}

func (g *Group) startAsync(call comm.Call, dst, src *tensor.Tensor) {
	var start bridge.Transfer
	if g.link != nil {
		start = g.transfer(call)
	}
	core.StartAsync(call.Kind.String(), dst, src, start)
}

// transfer returns what starts call, on whichever device its memory turns out to be.
func (g *Group) transfer(call comm.Call) bridge.Transfer {
	return func(d device.Device, dst, src device.Ptr) (wait func(), err error) {
		gpu, ok := d.(*cuda.Device)
		if !ok {
			return g.link.post(call, func() error { return g.link.world.Transfer(call, dst, src) }), nil
		}
		if g.gpu == nil {
			if g.gpu, err = connectGPU(g.link, gpu); err != nil {
				return nil, err
			}
		}
		if gpu != g.gpu.device {
			return nil, fmt.Errorf("this rank's collectives run on %s, not %s: start one rank for each GPU", g.gpu.device.Name(), gpu.Name())
		}
		return g.gpu.start(call, dst, src), nil
	}
}
