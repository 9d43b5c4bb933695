package tensor

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

// convolution relates an input, a weight and a result, which are numbered by the pass that computes each.
// Every pass is the gradient of one sum that is linear in all three, so the derivatives of one are the other two.
type convolution struct {
	device.Window
	groups  int
	layouts [3]*layout.Layout // that a device takes
}

// isProduct reports whether the convolution only multiplies the channels at each position by a matrix.
func (v *convolution) isProduct() bool {
	kernel := v.layouts[device.WeightGradient].Sizes
	return kernel[2]*kernel[3] == 1 && v.groups == 1 && v.Stride == [2]int{1, 1} && v.Padding == [2]int{} &&
		v.layouts[device.InputGradient].Len() > 0 && [2]int(v.layouts[device.InputGradient].Sizes[2:]) == [2]int(v.layouts[device.Forward].Sizes[2:])
}

// widensQuickly reports whether the result is much larger than the input, and takes few terms for each element.
// Such a result, as of a network's first layer or the last of a bottleneck, is dearer to keep than to compute again.
func (v *convolution) widensQuickly() bool {
	const widening, terms = 4, 256
	weight := v.layouts[device.WeightGradient]
	return v.layouts[device.Forward].Len() >= widening*v.layouts[device.InputGradient].Len() && weight.Len() <= terms*weight.Sizes[0]
}

// convolve is the recorded op that computes one operand, whose place holds nil, from the other two.
func (s *Scope) convolve(v *convolution, pass device.ConvolutionPass, operands [3]*Tensor) *Tensor {
	first, second := (pass+1)%3, (pass+2)%3
	d := s.record(func(b *backprop) { v.backward(b, pass) }, operands[:]...)
	for i, t := range operands {
		d.saveIf(t != nil && d.needs(3-int(pass)-i), t)
	}
	operands[pass] = s.allocate(operands[first].dtype, v.layouts[pass], -1)
	if operands[first].l.Len() == 0 || operands[second].l.Len() == 0 {
		return d.output(operands[pass].fill(0))
	}
	s.runConvolution(v, pass, operands, true)
	if pass == device.Forward && v.widensQuickly() && s.recording(operands[:pass]...) {
		operands[pass].dispense()
	}
	return d.output(operands[pass])
}

func (v *convolution) backward(b *backprop, pass device.ConvolutionPass) {
	g := b.grad(0)
	if !b.recorded() {
		g = b.laidOut(g, v.layouts[pass])
	}
	// The weight's gradient goes first, to free the activation for the other's.
	for _, wanted := range [...]device.ConvolutionPass{device.WeightGradient, device.InputGradient, device.Forward} {
		if wanted == pass || !b.needs(int(wanted)) {
			continue
		}
		var operands [3]*Tensor
		other := 3 - pass - wanted
		operands[pass], operands[other] = g, b.saved(int(other))
		if v.isProduct() && !b.recorded() && b.shapeOf(int(wanted)).Same(v.layouts[wanted]) {
			b.into(int(wanted), g.dtype, func(sum *Tensor, fresh bool) {
				operands[wanted] = sum
				b.runConvolution(v, wanted, operands, fresh)
			})
		} else {
			gradient := b.convolve(v, wanted, operands)
			b.give(int(wanted), gradient)
			gradient.discard()
		}
		if !b.recorded() {
			operands[other].discard()
		}
	}
}

// isLaidOut reports whether t has the strides of l, wherever it starts.
func isLaidOut(t *Tensor, l *layout.Layout) bool {
	moved := *l
	moved.Offset = t.l.Offset
	return t.l.Same(&moved)
}

// laidOut returns t, or an untracked copy, with the strides of the dense layout l.
func (s *Scope) laidOut(t *Tensor, l *layout.Layout) *Tensor {
	if isLaidOut(t, l) {
		return t
	}
	return s.allocate(t.dtype, l, -1).assign(t)
}

// runConvolution computes an operand outside autograd. Only a product may add to it, or give it a wider type.
func (s *Scope) runConvolution(v *convolution, pass device.ConvolutionPass, operands [3]*Tensor, fresh bool) {
	defer s.temporaries().end()
	result := operands[pass]
	for i, t := range operands {
		operands[i] = s.laidOut(t, v.layouts[i])
	}
	if v.isProduct() {
		s.multiplyChannels(pass, operands, fresh)
	} else {
		uses := []storage.Operand{reads(operands[0]), reads(operands[1]), reads(operands[2])}
		uses[pass] = writes(operands[pass])
		weight := v.layouts[device.WeightGradient]
		flops := 2 * float64(v.layouts[device.Forward].Len()) * float64(weight.Len()/weight.Sizes[0])
		s.runRoutine(flops, func(q device.Queue, views []device.View) error {
			return q.Convolution(&device.Convolution{X: views[0], W: views[1], Y: views[2], Window: v.Window, Groups: v.groups, Pass: pass})
		}, uses...)
	}
	if operands[pass] != result {
		result.assign(operands[pass])
	}
}

// multiplyChannels runs a pass as a product of matrices, which have a column for each channel.
func (s *Scope) multiplyChannels(pass device.ConvolutionPass, operands [3]*Tensor, fresh bool) {
	for i, t := range operands {
		matrix := layout.RowMajor(t.l.Len()/t.Size(1), t.Size(1))
		matrix.Offset = t.l.Offset
		operands[i] = t.at(matrix)
	}
	switch x, weight, y := operands[0], operands[1], operands[2]; pass {
	case device.Forward:
		s.multiply(y, x, weight.T(), nil, fresh)
	case device.InputGradient:
		s.multiply(x, y, weight, nil, fresh)
	default:
		s.multiply(weight, y.T(), x, nil, fresh)
	}
}
