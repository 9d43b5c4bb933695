package tensor

import "github.com/slate/slate/internal/layout"

// channelsLast returns the dense layout of a shape [N, C, ...] in which the channels vary fastest.
func (s *Scope) channelsLast(shape ...int) *layout.Layout {
	return new(s.rowMajor(shape...).ChannelsLast())
}

// channelsLast reports whether t has its channels innermost, because an op chose that for it. Ops keep that
// choice in their results. They do not follow a view that the program permuted, whose results are contiguous.
func (t *Tensor) channelsLast() bool {
	return t.st != nil && t.st.ChannelsLast && t.l.IsChannelsLast()
}

// arrangedLike returns the dense layout of a shape, with its channels last if t has the same rank and has them so.
func (s *Scope) arrangedLike(t *Tensor, shape ...int) *layout.Layout {
	return s.arranged(s.rowMajor(shape...), t)
}

// arranged returns the row-major layout l, or its shape with the channels last if that is how an operand has them.
func (s *Scope) arranged(l *layout.Layout, operands ...*Tensor) *layout.Layout {
	for _, t := range operands {
		if t.channelsLast() && t.l.Rank == l.Rank {
			return new(l.ChannelsLast())
		}
	}
	return l
}
