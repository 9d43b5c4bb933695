package nn_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// recurrentTwins have as inputs a sequence, a first state, and then the Params in PyTorch's order.
func recurrentTwins(r *rand.Rand) (twins []twin) {
	const batch, steps, in, width = 3, 4, 2, 3
	for i := range 8 {
		kind, gates, layers, directions, biases, lengths := []string{"LSTM", "GRU"}[i%2], 4-i%2, 1+i/2%2, 1+i/4, 2, []int(nil)
		if i/2 == 2 {
			biases = 0
		}
		if i/2%2 == 1 {
			lengths = []int{2, 4, 1}
		}
		shapes, names := [][]int{{batch, steps, in}}, []string(nil)
		for range gates - 2 {
			shapes = append(shapes, []int{layers * directions, batch, width})
		}
		for cell := range layers * directions {
			features := []int{in, directions * width}[cell/directions]
			shapes = append(shapes, [][]int{{gates * width, features}, {gates * width, width}, {gates * width}, {gates * width}}[:2+biases]...)
			for _, name := range []string{"weight_ih", "weight_hh", "bias_ih", "bias_hh"}[:2+biases] {
				names = append(names, fmt.Sprint(name, "_l", cell/directions, strings.Repeat("_reverse", cell%directions)))
			}
		}
		expression := fmt.Sprintf("recurrent(torch.nn.%s(%d, %d, %d, bias=%d > 0, bidirectional=%d > 1), x, %s)", kind, in, width, layers, biases, directions, tuple(lengths))
		w := newTwin(r, expression, nil, shapes...)
		w.params, w.once = len(names), true
		w.layer = func(x []*tensor.Tensor, params []*tensor.Param) []*tensor.Tensor {
			named := nn.RecurrentParams{}
			for j, name := range names {
				named[name] = params[j]
			}
			if kind == "GRU" {
				y, h := (&nn.GRU{RecurrentParams: named}).Apply(x[0], nn.RecurrentPass{Hidden: x[1], Lengths: lengths})
				return []*tensor.Tensor{y, h}
			}
			y, h, c := (&nn.LSTM{RecurrentParams: named}).Apply(x[0], nn.RecurrentPass{Hidden: x[1], Cell: x[2], Lengths: lengths})
			return []*tensor.Tensor{y, h, c.To(y.DType())}
		}
		twins = append(twins, w)
	}
	return twins
}

func TestRecurrentLayersAgreeWithTheirCells(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		tensortest.Misbehave(s, 1)
		wide, seed := nn.DType(dtype.Float64), func() *tensor.Generator { return tensor.NewGenerator(1) }
		lstm, lstmCell := kept(t, nn.NewLSTM(s, seed(), 5, 20, wide)), kept(t, nn.NewLSTMCell(s, seed(), 5, 20, wide))
		gru, gruCell := kept(t, nn.NewGRU(s, seed(), 5, 20, wide)), kept(t, nn.NewGRUCell(s, seed(), 5, 20, wide))
		x := tensor.Randn(s, seed(), dtype.Float64, 2, 7, 5).RequireGrad()
		var h, c, g *tensor.Tensor
		var hs, gs []*tensor.Tensor
		for _, step := range x.Unbind(1) {
			h, c = lstmCell.Step(step, h, c)
			g = gruCell.Step(step, g)
			hs, gs = append(hs, h), append(gs, g)
		}
		sameWithGradients(t, "the GRU", gru.Forward(x), tensor.Stack(1, gs...), 1e-9, x)
		start, h, c := lstm.Apply(x.Slice(1, 0, 3), nn.RecurrentPass{})
		rest, _, _ := lstm.Apply(x.Slice(1, 3, 7), nn.RecurrentPass{Hidden: h, Cell: c})
		sameWithGradients(t, "the LSTM, in two passes", tensor.Cat(1, start, rest), tensor.Stack(1, hs...), 1e-9, x)
	})
}

func TestRecurrentLayersHavePyTorchsNames(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		g := tensor.NewGenerator(1)
		model := kept(t, struct {
			Encoder *nn.LSTM
			Decoder *nn.GRUCell
		}{nn.NewLSTM(s, g, 2, 3, nn.Layers(2), nn.Bidirectional(), nn.Bias(false)), nn.NewGRUCell(s, g, 2, 3)})
		names := fmt.Sprintln(len(nn.Params(model)))
		for _, p := range nn.NamedParams(model) {
			names += fmt.Sprintln(p.Name, p.Param.Shape())
		}
		for _, want := range []string{"12\n", "encoder.weight_ih_l1_reverse [12 6]", "encoder.weight_hh_l0 [12 3]", "decoder.bias_hh [9]"} {
			tensortest.Equal(t, names+" has "+want, strings.Contains(names, want), true)
		}

		// Under mixed precision, with a dropout that leaves the second layer nothing of the input.
		model.Encoder.Dropout = nn.NewDropout(g, 1)
		y := model.Encoder.Forward(tensor.Ones(s, dtype.Float32, 1, 2, 2))
		tensortest.Equal(t, "the dtype", y.DType(), dtype.BFloat16)
		tensortest.Near(t, "the result", y.Abs().Sum(), 0)
		tensortest.Must(t, y.Sum().Backward())
		tensortest.Equal(t, "the size of an empty batch", model.Encoder.Forward(tensor.Ones(s, dtype.Float32, 0, 2, 2)).Numel(), 0)
	}, tensor.ComputeDType(dtype.BFloat16))
}

func TestRecurrentLayersRefuseMisuse(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		g, x, h := tensor.NewGenerator(1), tensor.Ones(s, dtype.Float32, 2, 4, 3), tensor.Ones(s, dtype.Float32, 1, 2, 5)
		gru, cell := kept(t, nn.NewGRU(s, g, 3, 5)), kept(t, nn.NewLSTMCell(s, g, 3, 5))
		refusedHere(t, s, "recurrent_test.go", map[error][]func(){
			tensor.ErrShape: {
				func() { gru.Forward(x.T()) },
				func() { gru.Forward(x.Select(0, 0)) },
				func() { gru.Forward(x.Slice(1, 0, 0)) },
				func() { gru.Apply(x, nn.RecurrentPass{Hidden: h.T()}) },
				func() { gru.Apply(x, nn.RecurrentPass{Lengths: []int{1}}) },
				func() { gru.Apply(x, nn.RecurrentPass{Lengths: []int{1, 5}}) },
				func() { (&nn.LSTM{RecurrentParams: gru.RecurrentParams}).Forward(x) },
				func() { cell.Step(x, nil, nil) },
				func() { cell.Step(x.Select(1, 0), h, nil) },
				func() { nn.NewLSTM(s, g, 3, 0) },
			},
			tensor.ErrArgument: {
				func() { gru.Apply(x, nn.RecurrentPass{Cell: h}) },
				func() { new(nn.LSTM).Forward(x) },
				func() { nn.NewGRU(s, g, 3, 5, nn.Layers(0)) },
				func() { nn.NewGRU(s, g, 3, 5, nn.Stride(2)) },
				func() { nn.NewLSTMCell(s, g, 3, 5, nn.Layers(2)) },
				func() { nn.NewAttention(s, g, 4, 2, 2, nil, nn.Bidirectional()) },
				func() { nn.NewConv1d(s, g, 3, 5, 1, nn.OutputPadding(1)) },
			},
			tensor.ErrDType: {func() { gru.Apply(x, nn.RecurrentPass{Hidden: h.To(dtype.Int64)}) }},
		})
	})
}
