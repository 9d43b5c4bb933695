package nn

import (
	"fmt"
	"math"
	"slices"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/tensor"
)

// Layers stacks so many layers in an [LSTM] or a [GRU], which otherwise has one.
func Layers(n int) Option { return specialOption("Layers", func(s *settings) { s.layers = &n }) }

// Bidirectional makes each layer of an [LSTM] or a [GRU] also read the sequence backwards. That doubles the width of its result.
func Bidirectional() Option {
	return specialOption("Bidirectional", func(s *settings) { s.bidirectional = true })
}

// RecurrentParams are the Params of an [LSTM] or a [GRU], under PyTorch's names and with its order of the gates:
// "weight_ih_l0", "weight_hh_l0", "bias_ih_l0" and "bias_hh_l0" for the first layer, and those with "_reverse" added
// for its other direction. The names that are present say how many layers and directions there are.
type RecurrentParams map[string]*tensor.Param

// LSTM is a stack of layers of [LSTMCell], run over whole sequences. It can be differentiated only once.
type LSTM struct {
	RecurrentParams
	Dropout *Dropout // between the layers, or nil
}

// GRU is a stack of layers of [GRUCell], run over whole sequences. It can be differentiated only once.
type GRU struct {
	RecurrentParams
	Dropout *Dropout // between the layers, or nil
}

// RecurrentPass is what one run of an [LSTM] or a [GRU] starts from. Its zero value will do.
type RecurrentPass struct {
	// Hidden is the first h, and Cell the first c of an LSTM. Each is [layers·directions, batch, width], or nil for zeros.
	Hidden, Cell *tensor.Tensor
	// Lengths has the length of each sequence, if they are padded at their ends. Past that
	// a sequence gives zeros, and its state stays as it was. The padding may be any finite numbers.
	Lengths []int
}

// NewLSTM returns an LSTM from in features to a state of the given width. As in PyTorch its
// Params start uniform within ±1/√width. It takes the options [Layers] and [Bidirectional].
func NewLSTM(s *tensor.Scope, g *tensor.Generator, in, width int, opts ...Option) *LSTM {
	return &LSTM{RecurrentParams: lstmKind.newParams(s, g, in, width, opts)}
}

// NewGRU is [NewLSTM] for a GRU.
func NewGRU(s *tensor.Scope, g *tensor.Generator, in, width int, opts ...Option) *GRU {
	return &GRU{RecurrentParams: gruKind.newParams(s, g, in, width, opts)}
}

// Forward maps [batch, steps, in] to [batch, steps, directions·width], from a state of zeros.
func (l *LSTM) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor { return lstmKind.run(l.RecurrentParams, l.Dropout, x, RecurrentPass{})[0] })
}

// Forward maps [batch, steps, in] to [batch, steps, directions·width], from a state of zeros.
func (l *GRU) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Scope().Nest(func() *tensor.Tensor { return gruKind.run(l.RecurrentParams, l.Dropout, x, RecurrentPass{})[0] })
}

// Apply is Forward that also returns the last state, with which another pass can go on. For a half type, cell is float32.
func (l *LSTM) Apply(x *tensor.Tensor, pass RecurrentPass) (y, hidden, cell *tensor.Tensor) {
	out := lstmKind.run(l.RecurrentParams, l.Dropout, x, pass)
	return out[0], out[1], out[2]
}

// Apply is Forward that also returns the last state, with which another pass can go on.
func (l *GRU) Apply(x *tensor.Tensor, pass RecurrentPass) (y, hidden *tensor.Tensor) {
	out := gruKind.run(l.RecurrentParams, l.Dropout, x, pass)
	return out[0], out[1]
}

var cellParamNames = [4]string{"weight_ih", "weight_hh", "bias_ih", "bias_hh"}

func cellSuffix(layer, direction int) string {
	return fmt.Sprint("_l", layer, []string{"", "_reverse"}[direction])
}

// cell returns the Params of one direction of a layer.
func (params RecurrentParams) cell(layer, direction int) cell {
	get := func(i int) *tensor.Param { return params[cellParamNames[i]+cellSuffix(layer, direction)] }
	return cell{get(0), get(1), get(2), get(3)}
}

func (kind cellKind) newParams(s *tensor.Scope, g *tensor.Generator, in, width int, opts []Option) RecurrentParams {
	set, layers, directions := configureTaking("New"+kind.name, []string{"Layers", "Bidirectional"}, opts, in, width), 1, 1
	if set.layers != nil {
		layers = *set.layers
	}
	if set.bidirectional {
		directions = 2
	}
	const maxLayers = 1 << 10
	if layers < 1 || layers > maxLayers {
		panic(tensor.NewError(tensor.ErrArgument, "New"+kind.name, "there must be from 1 to %d layers, not %d", maxLayers, layers))
	}
	params := RecurrentParams{}
	for layer := range layers {
		for direction := range directions {
			c := kind.newCell(s, g, set, in, width)
			for i, p := range []*tensor.Param{c.WeightIH, c.WeightHH, c.BiasIH, c.BiasHH} {
				if p != nil {
					params[cellParamNames[i]+cellSuffix(layer, direction)] = p
				}
			}
		}
		in = directions * width
	}
	return params
}

func (kind cellKind) newCell(s *tensor.Scope, g *tensor.Generator, set settings, in, width int) cell {
	usual, rows := Uniform(g, 1/math.Sqrt(float64(width))), kind.gates*min(width, math.MaxInt/kind.gates)
	return cell{set.weight(s, usual, rows, in), set.weight(s, usual, rows, width), set.biasOrNil(s, usual, rows), set.biasOrNil(s, usual, rows)}
}

func (kind cellKind) fail(what error, format string, args ...any) {
	panic(tensor.NewError(what, kind.name, format, args...))
}

// run returns y and the parts of the last state.
func (kind cellKind) run(params RecurrentParams, dropout *Dropout, x *tensor.Tensor, pass RecurrentPass) []*tensor.Tensor {
	layers, directions := 1, 1
	for params.cell(layers, 0).WeightIH != nil {
		layers++
	}
	if params.cell(0, 1).WeightIH != nil {
		directions = 2
	}
	if x.Dim() != 3 || x.Size(1) == 0 {
		kind.fail(tensor.ErrShape, "the input must be [batch, steps, features] with at least one step, not %v", x.Shape())
	}
	s, width := x.Scope(), kind.width(params.cell(0, 0), x.Size(2))
	return s.NestAll(func() []*tensor.Tensor {
		first, runs := kind.firstState(x, pass.Hidden, pass.Cell, layers*directions, x.Size(0), width), kind.stepsThatCount(x, pass.Lengths)
		var hs, cs []*tensor.Tensor
		for layer := range layers {
			if layer > 0 && dropout != nil {
				x = dropout.Forward(x)
			}
			var ys []*tensor.Tensor
			for direction := range directions {
				c := params.cell(layer, direction)
				if kind.width(c, x.Size(2)) != width {
					kind.fail(tensor.ErrShape, "weight_hh%s is for another width than the first layer's, %d", cellSuffix(layer, direction), width)
				}
				gates := x.Linear(s.Use(c.WeightIH), useOrNil(s, c.BiasIH))
				in := []*tensor.Tensor{gates.Donate(), s.Use(c.WeightHH), useOrNil(s, c.BiasHH), nil, nil, runs}
				for i, state := range first {
					in[3+i] = state.Select(0, len(hs))
				}
				out := recurrence{kind, direction == 1}.function().ApplyAll(in...)
				ys, hs, cs = append(ys, out[0]), append(hs, out[1]), append(cs, out[2:]...)
			}
			if x = ys[0]; directions == 2 {
				x = tensor.Cat(2, ys...)
			}
		}
		if kind.hasCell {
			return []*tensor.Tensor{x, tensor.Stack(0, hs...), tensor.Stack(0, cs...)}
		}
		return []*tensor.Tensor{x, tensor.Stack(0, hs...)}
	})
}

// width returns that of a cell's state, after checking that its Params fit each other and so many features.
func (kind cellKind) width(c cell, in int) int {
	if c.WeightIH == nil || c.WeightHH == nil {
		kind.fail(tensor.ErrArgument, "a layer lacks one of its two weights")
	}
	width := append(c.WeightHH.Shape(), 0)[0] / kind.gates
	rows := kind.gates * width
	for i, p := range []*tensor.Param{c.WeightIH, c.WeightHH, c.BiasIH, c.BiasHH} {
		if want := [][]int{{rows, in}, {rows, width}, {rows}, {rows}}[i]; p != nil && !slices.Equal(p.Shape(), want) {
			kind.fail(tensor.ErrShape, "%s is %v, but %d features and a state of width %d need %v", cellParamNames[i], p.Shape(), in, width, want)
		}
	}
	return width
}

// firstState checks the parts of a state that were given, and makes the others.
func (kind cellKind) firstState(x, h, c *tensor.Tensor, shape ...int) []*tensor.Tensor {
	state := []*tensor.Tensor{h, c}
	if !kind.hasCell {
		if state = state[:1]; c != nil {
			kind.fail(tensor.ErrArgument, "it has no cell state: give only Hidden")
		}
	}
	for i, part := range state {
		switch {
		case part == nil:
			state[i] = tensor.Zeros(x.Scope(), x.DType(), shape...)
		case !slices.Equal(part.Shape(), shape):
			kind.fail(tensor.ErrShape, "the state must be %v, not %v", shape, part.Shape())
		case !part.DType().IsFloat():
			kind.fail(tensor.ErrDType, "the state must be floats, not %s", part.DType())
		}
	}
	return state
}

// stepsThatCount returns bools, [batch, steps], or nil if all steps do.
func (kind cellKind) stepsThatCount(x *tensor.Tensor, lengths []int) *tensor.Tensor {
	if lengths == nil {
		return nil
	}
	s, batch, steps := x.Scope(), x.Size(0), x.Size(1)
	if len(lengths) != batch || slices.ContainsFunc(lengths, func(n int) bool { return n < 0 || n > steps }) {
		kind.fail(tensor.ErrShape, "it needs %d lengths from 0 to %d, not %v", batch, steps, lengths)
	}
	return tensor.Arange(s, dtype.Int64, 0, float64(steps), 1).Lt(tensor.FromSlice(s, lengths, batch, 1))
}
