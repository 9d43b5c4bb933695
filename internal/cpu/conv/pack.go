package conv

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// panels is the weight as the right operand of a product. Each group is cut into panels of output channels. A panel
// has a row for each tap and input channel, with the taps in the order in which the sweeps use them.
type panels struct {
	first                  device.Ptr
	inputs, outputs, width int // channels of a group, and of a panel
	row, panel, group      int // bytes
}

func (p *problem) panelsFor(src, dst *images, taps int) panels {
	w := panels{inputs: src.channels / p.groups, outputs: dst.channels / p.groups}
	w.width = min(p.Panel, w.outputs)
	w.row = w.width * p.Size
	w.panel = taps * w.inputs * w.row
	w.group = layout.CeilDiv(w.outputs, w.width) * w.panel
	return w
}

// at returns a row of the panel that starts at a column.
func (w *panels) at(group, row, column int) device.Ptr {
	return w.first + device.Ptr(group*w.group+column/w.width*w.panel+row*w.row)
}

// packWeight fills w. A task transposes a part of the weight, so that its taps are rows apart, and then moves each tap.
func (p *problem) packWeight(w panels, sweeps []sweep, pass device.ConvolutionPass) error {
	var order []int
	for _, s := range sweeps {
		for tap := range s.taps() {
			order = append(order, s.rows.index.at(tap/s.columns.taps)*p.kernel[1]+s.columns.index.at(tap%s.columns.taps))
		}
	}
	taps, channels, kernels := p.taps(), p.x.channels/p.groups, p.y.channels/p.groups
	height := evenly(w.inputs, 16, 16)
	down, across := layout.CeilDiv(w.inputs, height), layout.CeilDiv(w.outputs, w.width)
	weight := p.matrix(p.weight, channels*taps*p.Size)
	return p.each(p.groups*across*down, taps*height*w.row, func(task int, room device.Ptr) {
		group, column, row := task/(across*down), task/down%across*w.width, task%down*height
		rows, columns := min(height, w.inputs-row), min(w.width, w.outputs-column)
		c, k, cs, ks := row, column, rows, columns
		if pass == device.InputGradient {
			c, k, cs, ks = column, row, columns, rows
		}
		byTap := p.Packed(room, ks)
		p.Copy(byTap, weight.From(group*kernels+k, c*taps).T(), cs*taps, ks)
		for i, tap := range order {
			src := p.matrix(byTap.From(tap, 0).First, taps*byTap.Row)
			if pass == device.InputGradient {
				src = src.T()
			}
			p.Copy(p.matrix(w.at(group, i*w.inputs+row, column), w.row), src, rows, columns)
		}
	})
}
