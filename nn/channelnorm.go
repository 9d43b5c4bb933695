package nn

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/kernels"
	"github.com/slate/slate/tensor"
)

// BatchNorm normalises each channel of [N, C, ...], and then applies Weight and Bias. It is PyTorch's BatchNorm1d, 2d and 3d.
//
// In training it uses the mean and the variance of the batch, and moves the running ones toward them.
// Inside Scope.Eval it uses the running ones, unless they are nil. Its Params keep their own dtype under tensor.ComputeDType.
type BatchNorm struct {
	Weight, Bias            *tensor.Param // each [C], or nil
	RunningMean, RunningVar *tensor.Param // buffers, each [C], or both nil
	NumBatchesTracked       *tensor.Param // a buffer that counts the updates, or nil
	Eps                     float64
	// Momentum is the share of the way that the running statistics move at each batch.
	Momentum float64
}

// NewBatchNorm returns a norm with PyTorch's settings: Eps is 1e-5 and Momentum 0.1. The running statistics are float32 for a half type.
func NewBatchNorm(s *tensor.Scope, channels int, opts ...Option) *BatchNorm {
	set := configure("NewBatchNorm", opts, channels)
	buffer := func(values Initializer, d dtype.DType, shape ...int) *tensor.Param {
		return tensor.NewBuffer(values(s, d, shape...).Donate())
	}
	wide := dtype.Promote(set.dtype, dtype.Float32)
	return &BatchNorm{
		Weight: set.weight(s, tensor.Ones, channels), Bias: set.biasOrNil(s, tensor.Zeros, channels),
		RunningMean: buffer(tensor.Zeros, wide, channels), RunningVar: buffer(tensor.Ones, wide, channels),
		NumBatchesTracked: buffer(tensor.Zeros, dtype.Int64), Eps: 1e-5, Momentum: 0.1,
	}
}

// Forward keeps the shape of x.
func (n *BatchNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		weight, bias := uncastOrNil(s, n.Weight), uncastOrNil(s, n.Bias)
		running := n.RunningMean != nil || n.RunningVar != nil
		if running && !s.Training() {
			return x.BatchNormEval(n.RunningMean.Value(s), n.RunningVar.Value(s), weight, bias, n.Eps)
		}
		y, mean, variance := x.BatchNorm(weight, bias, n.Eps)
		if running && x.Numel() > 0 {
			n.track(mean, variance, float64(x.Numel()/mean.Numel()))
		}
		return y
	})
}

// track moves the running statistics toward those of so many elements.
func (n *BatchNorm) track(mean, variance *tensor.Tensor, count float64) {
	if !(n.Momentum >= 0 && n.Momentum <= 1) {
		panic(tensor.NewError(tensor.ErrArgument, "BatchNorm", "the momentum must be from 0 to 1, not %v", n.Momentum))
	}
	buffers := []*tensor.Param{n.RunningMean, n.RunningVar}
	for _, p := range buffers {
		if p.Numel() != mean.Numel() {
			panic(tensor.NewError(tensor.ErrShape, "BatchNorm", "the input has %d channels, but a running statistic has shape %v", mean.Numel(), p.Shape()))
		}
	}
	counted := n.NumBatchesTracked != nil
	if counted {
		buffers = append(buffers, n.NumBatchesTracked)
	}
	k := kernels.TrackMoments(counted).With("momentum", n.Momentum).With("correction", count/(count-1))
	mean.Scope().UpdateAll(buffers, func(running []*tensor.Tensor) { tensor.Launch(k, append(running, mean, variance)...) })
}

// GroupNorm normalises each of Groups groups of channels in each item of [N, C, ...], and then applies Weight and Bias.
// Its Params keep their own dtype under tensor.ComputeDType.
type GroupNorm struct {
	Weight, Bias *tensor.Param // each [C], or nil
	Groups       int
	Eps          float64
}

// NewGroupNorm returns a norm whose weight starts at 1 and whose bias starts at 0.
func NewGroupNorm(s *tensor.Scope, groups, channels int, eps float64, opts ...Option) *GroupNorm {
	set := configure("NewGroupNorm", opts, groups, channels)
	if channels%groups != 0 {
		panic(tensor.NewError(tensor.ErrShape, "NewGroupNorm", "%d channels do not divide into %d groups", channels, groups))
	}
	return &GroupNorm{Weight: set.weight(s, tensor.Ones, channels), Bias: set.biasOrNil(s, tensor.Zeros, channels), Groups: groups, Eps: eps}
}

// Forward keeps the shape of x.
func (n *GroupNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	s := x.Scope()
	return s.Nest(func() *tensor.Tensor {
		return x.GroupNorm(n.Groups, uncastOrNil(s, n.Weight), uncastOrNil(s, n.Bias), n.Eps)
	})
}

func uncastOrNil(s *tensor.Scope, p *tensor.Param) *tensor.Tensor {
	if p == nil {
		return nil
	}
	return s.UseUncast(p)
}
