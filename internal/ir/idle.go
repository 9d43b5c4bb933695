package ir

import "slices"

// Idle reports whether a launch with these sizes can neither write nor fault: each instruction that
// could is inside an empty loop. A back end skips such a launch, whose other dimensions may be of any size.
func (p *Program) Idle(sizes []int) bool {
	if !slices.Contains(sizes, 0) {
		return false
	}
	return slices.ContainsFunc(p.Grid, func(dim int) bool { return sizes[dim] == 0 }) || p.idle(p.Body, sizes)
}

func (p *Program) idle(body []Value, sizes []int) bool {
	for _, v := range body {
		switch in := p.At(v); {
		case in.Op.IsLoop():
			if sizes[in.Ref] > 0 && !p.idle(in.Body, sizes) {
				return false
			}
		case in.Op.IsWrite():
			return false
		case slices.ContainsFunc(in.Index, func(index Value) bool { return !p.InRange(index) }):
			return false
		}
	}
	return true
}
