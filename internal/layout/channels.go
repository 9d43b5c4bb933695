package layout

// ChannelsLast returns the dense layout of l's shape, [N, C, ...], in which dimension 1
// varies fastest and the others keep their order. The rank is at least 2.
func (l *Layout) ChannelsLast() Layout {
	out := Layout{Rank: l.Rank, Sizes: l.Sizes}
	out.Strides[1] = 1
	stride := max(l.Sizes[1], 1)
	for d := l.Rank - 1; d > 1; d-- {
		out.Strides[d] = stride
		stride *= max(l.Sizes[d], 1)
	}
	out.Strides[0] = stride
	return out
}

// IsChannelsLast reports whether l is a batch of sequences or images, [N, C, L] or [N, C, H, W], whose channels
// lie side by side, with the other dimensions in their order outside them. There may be gaps, as in a slice.
// It is false for a layout that is row-major as well, or is broadcast.
func (l *Layout) IsChannelsLast() bool {
	if l.Rank != 3 && l.Rank != 4 || l.Strides[1] != 1 || l.Sizes[1] < 2 {
		return false
	}
	inner, spatial := l.Sizes[1], false
	for d := l.Rank - 1; d > 1; d-- {
		if l.Sizes[d] > 1 {
			if l.Strides[d] < inner {
				return false
			}
			inner, spatial = l.Strides[d], true
		}
	}
	return spatial && (l.Sizes[0] <= 1 || l.Strides[0] >= inner)
}
