package tensor_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/tensor"
)

// plainConv is a convolution with the same settings along each spatial dimension, by PyTorch's formulas.
type plainConv struct {
	stride, before, after, dilation, groups int
	transposed                              bool // then after is less than before by the output padding
}

func (c plainConv) apply(in ...plain) plain {
	x, w := in[0], in[1]
	if len(x.shape) < len(w.shape) {
		out := c.apply(append([]plain{{append([]int{1}, x.shape...), x.data}}, in[1:]...)...)
		return plain{out.shape[1:], out.data}
	}
	shape := []int{x.shape[0], w.shape[0]}
	if c.transposed {
		shape[1] = w.shape[1] * c.groups
	}
	for d, size := range x.shape[2:] {
		if reach := c.dilation*(w.shape[2+d]-1) + 1; c.transposed {
			shape = append(shape, (size-1)*c.stride+reach-c.before-c.after)
		} else {
			shape = append(shape, (size+c.before+c.after-reach)/c.stride+1)
		}
	}
	inputs, outputs := x.shape[1]/c.groups, shape[1]/c.groups
	return byIndex(shape, func(out []int) (sum float64) {
		byIndex(append([]int{inputs}, w.shape[2:]...), func(tap []int) float64 {
			at, weight := []int{out[0], out[1]/outputs*inputs + tap[0]}, []int{out[1], tap[0]}
			if c.transposed {
				weight = []int{at[1], out[1] % outputs}
			}
			for d, r := range tap[1:] {
				position := out[2+d]*c.stride + r*c.dilation - c.before
				if far := out[2+d] + c.before - r*c.dilation; c.transposed {
					if position = far / c.stride; far%c.stride != 0 {
						return 0
					}
				}
				if at = append(at, position); position < 0 || position >= x.shape[2+d] {
					return 0
				}
			}
			sum += x.at(at...) * w.at(append(weight, tap[1:]...)...)
			return 0
		})
		if len(in) > 2 {
			sum += in[2].at(out[1])
		}
		return sum
	})
}

func TestConvolutions(t *testing.T) {
	type options = []tensor.WindowOption
	for _, c := range []struct {
		name   string
		op     func(x, weight, bias ten, opts ...tensor.WindowOption) ten
		opts   options
		want   plainConv
		shapes [][][]int
	}{
		{"padded", ten.Conv2d, options{tensor.Padding(1)}, plainConv{1, 1, 1, 1, 1, false},
			[][][]int{{{1, 2, 2, 3}, {2, 2, 2, 2}, {2}}, {{3, 5, 4}, {4, 3, 3, 3}}, {{0, 3, 4, 4}, {2, 3, 3, 3}, {2}}}},
		{"product", ten.Conv2d, nil, plainConv{1, 0, 0, 1, 1, false},
			[][][]int{{{2, 3, 2, 2}, {2, 3, 1, 1}, {2}}, {{2, 1, 3, 2}, {1, 1, 1, 1}}, {{0, 3, 2, 2}, {2, 3, 1, 1}}}},
		{"depthwise", ten.Conv2d, options{tensor.Stride(2, 2), tensor.Groups(2), tensor.Padding(1)}, plainConv{2, 1, 1, 1, 2, false},
			[][][]int{{{1, 2, 3, 4}, {2, 1, 3, 2}}, {{2, 4, 5, 5}, {6, 2, 1, 3}, {6}}}},
		{"same", ten.Conv1d, options{tensor.SamePadding(), tensor.Dilation(3)}, plainConv{1, 1, 2, 3, 1, false},
			[][][]int{{{2, 2, 4}, {3, 2, 2}, {3}}, {{2, 1}, {1, 2, 2}}}},
		{"transposed", ten.ConvTranspose2d, options{tensor.Stride(2), tensor.Padding(1), tensor.OutputPadding(1), tensor.Groups(2)}, plainConv{2, 1, 0, 1, 2, true},
			[][][]int{{{1, 2, 2, 2}, {2, 2, 2, 3}, {4}}, {{4, 3, 2}, {4, 1, 3, 3}}}},
		{"transposed, and padded beyond its stride", ten.ConvTranspose1d, options{tensor.Dilation(2), tensor.OutputPadding(1)}, plainConv{1, 0, -1, 2, 1, true},
			[][][]int{{{2, 2, 3}, {2, 3, 1}, {3}}, {{2, 4}, {2, 1, 3}}}},
	} {
		op := func(x ...ten) ten { return c.op(x[0], x[1], append(x, nil)[2], c.opts...) }
		t.Run(c.name, func(t *testing.T) {
			tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
				check := opCheck{opRow{c.name, op, nil, c.want.apply, needsFloat, keepsInputs, c.shapes, false}, t, s, rand.New(rand.NewPCG(1, 2))}
				check.values()
				check.wholeNumbers()
				check.derivatives()
				check.gradientsAgree()
			}, tensor.Strict())
		})
	}
}

func TestOpsKeepTheChannelsLastOnlyAfterAConvolution(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x := tensor.Ones(s, dtype.Float32, 2, 3, 4, 5).RequireGrad()
		y := x.Conv2d(tensor.Ones(s, dtype.Float32, 3, 3, 3, 3), nil, tensor.SamePadding())
		for name, result := range map[string]ten{
			"the convolution": y, "a sum": x.Add(y), "a slice": y.Slice(2, 1, 3).Exp(), "To": y.To(dtype.Float64), "Cat": tensor.Cat(1, x, y),
			"Dropout": y.Dropout(0.5, tensor.NewGenerator(1)), "Softmax": y.Softmax(1), "a sum over a donation": x.Exp().Donate().Add(y),
		} {
			if !result.Permute(0, 2, 3, 1).IsContiguous() {
				t.Errorf("%s has strides %v", name, result.Strides())
			}
		}
		permuted := tensor.Ones(s, dtype.Float32, 2, 4, 5, 3).Permute(0, 3, 1, 2)
		for name, result := range map[string]ten{"Clone": y.Clone(), "a permuted view": permuted.Exp(), "a transposed result": y.Transpose(1, 2).Exp()} {
			if !result.IsContiguous() {
				t.Errorf("%s has strides %v", name, result.Strides())
			}
		}
	})
}

func TestSumsAndDropoutAreRightWithTheChannelsLast(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		r := rand.New(rand.NewPCG(1, 2))
		for _, width := range []int{3, 30, 131} {
			x := tensortest.Normal(s, r, dtype.Float64, 3, 2, 7, width).RequireGrad()
			y := x.Conv2d(tensor.Eye(s, dtype.Float64, 2).View(2, 2, 1, 1), nil).Slice(0, 1, 3)
			tensortest.Same(t, "the means", y.Mean(2, 3), x.Slice(0, 1, 3).Mean(2, 3), 1e-12)
			dropped := y.Dropout(0.5, tensor.NewGenerator(1))
			tensortest.Must(t, dropped.Backward(tensor.Seed(tensor.OnesLike(dropped))))
			tensortest.Same(t, "the gradient times the input", x.Grad().Mul(x).Slice(0, 1, 3), dropped, 1e-12)
		}
	})
}

// A product adds to the gradient that is waiting for its input, and to a Param's in float32.
func TestConvolutionsOfOneInputAndWeightAddTheirGradients(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		x, weight := tensor.Ones(s, dtype.Float32, 2, 3, 2, 2).RequireGrad(), tensortest.Param(t, tensor.Ones(s, dtype.Float32, 3, 3, 1, 1))
		for range 2 {
			tensortest.Must(t, s.Do(func() error {
				y := x.Conv2d(s.Use(weight), nil)
				tensortest.Equal(t, "the dtype", y.DType(), dtype.BFloat16)
				return y.Conv2d(s.Use(weight), nil).Add(y.Conv2d(s.Use(weight), nil)).Add(y).Sum().Backward()
			}))
		}
		tensortest.Values(t, "the input's gradient", x.Grad(), slices.Repeat([]float64{2 * 21}, 24), 0)
		tensortest.Values(t, "the weight's gradient", weight.Grad(s), slices.Repeat([]float64{2 * 8 * (7 + 6)}, 9), 0)
	}, tensor.ComputeDType(dtype.BFloat16))
}

func TestConvolutionsRefuseWhatDoesNotFit(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		ones := func(shape ...int) ten { return tensor.Ones(s, dtype.Float32, shape...) }
		x, w := ones(1, 4, 5, 5), ones(4, 4, 3, 3)
		for _, c := range []struct {
			kind   error
			text   string
			misuse func()
		}{
			{tensor.ErrShape, "a weight of 3", func() { x.Conv1d(w, nil) }},
			{tensor.ErrShape, "has 4 channels, but the weight takes 8", func() { x.Conv2d(w, nil, tensor.Groups(2)) }},
			{tensor.ErrShape, "multiple of the 3 groups", func() { x.Conv2d(w, nil, tensor.Groups(3)) }},
			{tensor.ErrShape, "may be 0", func() { x.Conv2d(ones(4, 4, 0, 3), nil) }},
			{tensor.ErrShape, "may be 0", func() { ones(1, 4, 0, 5).Conv2d(w, nil, tensor.Padding(2)) }},
			{tensor.ErrShape, "spans 7 positions", func() { x.Conv2d(w, nil, tensor.Dilation(1, 3)) }},
			{tensor.ErrShape, "bias must be [4]", func() { x.Conv2d(w, ones(3)) }},
			{tensor.ErrShape, "the weight takes 2", func() { x.ConvTranspose2d(ones(2, 4, 3, 3), nil) }},
			{tensor.ErrShape, "leaves nothing", func() { x.ConvTranspose2d(w, nil, tensor.Padding(4)) }},
			{tensor.ErrShape, "overflow", func() { ones(1, 1, 1).Expand(1, 1, 1<<50).ConvTranspose1d(ones(1, 1, 1), nil, tensor.Stride(1<<20)) }},
			{tensor.ErrDType, "one dtype", func() { x.Conv2d(w.To(dtype.Float64), nil) }},
			{tensor.ErrArgument, "at least 1", func() { x.Conv2d(w, nil, tensor.Groups(0)) }},
			{tensor.ErrArgument, "Stride must be from 1", func() { x.Conv2d(w, nil, tensor.Stride(1, 0)) }},
			{tensor.ErrArgument, "Padding must be from 0", func() { x.Conv2d(w, nil, tensor.Padding(-1)) }},
			{tensor.ErrArgument, "Dilation needs one size", func() { x.Conv2d(w, nil, tensor.Dilation()) }},
			{tensor.ErrArgument, "stride of 1", func() { x.Conv2d(w, nil, tensor.SamePadding(), tensor.Stride(2)) }},
			{tensor.ErrArgument, "option OutputPadding", func() { x.Conv2d(w, nil, tensor.OutputPadding(1)) }},
			{tensor.ErrArgument, "option SamePadding", func() { x.ConvTranspose2d(w, nil, tensor.SamePadding()) }},
			{tensor.ErrArgument, "less than the stride", func() { x.ConvTranspose2d(w, nil, tensor.OutputPadding(1)) }},
			{tensor.ErrArgument, "nil", func() { x.Conv2d(nil, nil) }},
		} {
			if err := tensortest.Refused(t, s, c.kind, c.misuse); !strings.Contains(err.Error(), c.text) || !strings.Contains(err.Error(), "op_conv_test.go") {
				t.Errorf("the error lacks %q or its line: %v", c.text, err)
			}
		}
	})
}

// The bottlenecks' wide results are computed again, once each, whether or not their handles end before the backward.
func TestWideningConvolutionsAreComputedAgainInPlaceOfBeingKept(t *testing.T) {
	const blocks, wideBytes = 12, 4 * 64 * 32 * 32
	testenv.Cores(t, 1)
	for _, nested := range []bool{true, false} {
		var gradients [2][]float32
		var stats [2]tensor.Stats
		for i, deferred := range []bool{false, true} {
			tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
				r := rand.New(rand.NewPCG(1, 2))
				x := tensortest.Normal(s, r, dtype.Float32, 1, 8, 32, 32)
				widen, narrow := tensortest.Normal(s, r, dtype.Float32, 64, 8, 3, 3).RequireGrad(), tensortest.Normal(s, r, dtype.Float32, 8, 64, 1, 1).RequireGrad()
				block := func() ten {
					y, _, _ := x.Conv2d(widen, nil, tensor.SamePadding()).BatchNorm(nil, nil, 1e-5)
					return y.ReLUInPlace().Conv2d(narrow, nil)
				}
				tensortest.Must(t, s.Do(func() error {
					for range blocks {
						if nested {
							x = s.Nest(block)
						} else {
							x = block()
						}
					}
					return x.Square().Mean().Backward()
				}))
				gradients[i], stats[i] = tensor.ToSlice[float32](widen.Grad()), s.Stats()
			}, tensor.Defer(deferred))
		}
		if !slices.Equal(gradients[0], gradients[1]) {
			t.Error("deferral changed the gradient")
		}
		// Each block may compute its convolution and its activation again.
		if peak, again := stats[1].PeakBytes, stats[1].RecomputedBytes; peak > blocks*wideBytes*3/4 || again > (2*blocks+1)*wideBytes {
			t.Errorf("nested %v: the peak is %.1f wide results, and %.1f were computed again", nested, float64(peak)/wideBytes, float64(again)/wideBytes)
		}
	}
}
