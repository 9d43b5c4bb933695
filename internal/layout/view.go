package layout

// Slice keeps every step-th index of dim, from start up to but not including stop.
func (l Layout) Slice(dim, start, stop, step int) Layout {
	size := 0
	if stop > start {
		size = (stop-start-1)/step + 1
		l.Offset += start * l.Strides[dim]
	}
	if size > 1 {
		l.Strides[dim] *= step
	}
	l.Sizes[dim] = size
	return l
}

// Select keeps one index of dim, and drops that dimension.
func (l Layout) Select(dim, index int) Layout {
	l.Offset += index * l.Strides[dim]
	copy(l.Sizes[dim:], l.Sizes[dim+1:])
	copy(l.Strides[dim:], l.Strides[dim+1:])
	l.Rank--
	l.Sizes[MaxRank-1], l.Strides[MaxRank-1] = 0, 0
	return l
}

// Unsqueeze inserts a dimension of size 1 before dim.
func (l Layout) Unsqueeze(dim int) Layout {
	stride := 1
	if dim < l.Rank {
		stride = l.Strides[dim] * max(l.Sizes[dim], 1)
	}
	copy(l.Sizes[dim+1:], l.Sizes[dim:])
	copy(l.Strides[dim+1:], l.Strides[dim:])
	l.Sizes[dim], l.Strides[dim] = 1, stride
	l.Rank++
	return l
}

// Transpose swaps two dimensions.
func (l Layout) Transpose(a, b int) Layout {
	l.Sizes[a], l.Sizes[b] = l.Sizes[b], l.Sizes[a]
	l.Strides[a], l.Strides[b] = l.Strides[b], l.Strides[a]
	return l
}

// Permute makes dimension i of the result dimension dims[i] of l.
func (l Layout) Permute(dims []int) Layout {
	out := Layout{Offset: l.Offset}
	for _, d := range dims {
		out.push(l.Sizes[d], l.Strides[d])
	}
	return out
}

// Diagonal replaces dimensions a and b by a last one that holds their elements (i, i+offset).
func (l Layout) Diagonal(a, b, offset int) Layout {
	offset = max(-l.Sizes[a], min(offset, l.Sizes[b]))
	row, column := max(-offset, 0), max(offset, 0)
	size := min(l.Sizes[a]-row, l.Sizes[b]-column)
	out := l.Select(max(a, b), 0).Select(min(a, b), 0)
	if size > 0 {
		out.Offset += row*l.Strides[a] + column*l.Strides[b]
	}
	out.push(size, l.Strides[a]+l.Strides[b])
	return out
}

// Expand broadcasts l to shape by NumPy's rules, and reports whether it can.
func (l Layout) Expand(shape []int) (Layout, bool) {
	lead := len(shape) - l.Rank
	if lead < 0 {
		return Layout{}, false
	}
	out := Layout{Offset: l.Offset}
	for d, size := range shape {
		switch {
		case d >= lead && l.Sizes[d-lead] == size:
			out.push(size, l.Strides[d-lead])
		case d < lead || l.Sizes[d-lead] == 1:
			out.push(size, 0)
		default:
			return Layout{}, false
		}
	}
	return out, true
}

// Unexpand shrinks every broadcast dimension to size 1.
func (l Layout) Unexpand() Layout {
	for d, size := range l.Shape() {
		if size > 1 && l.Strides[d] == 0 {
			l.Sizes[d] = 1
		}
	}
	return l
}

// Reshape gives the same elements, in the same row-major order, another shape of
// equal length. It reports false if no strides can express that.
func (l Layout) Reshape(shape []int) (Layout, bool) {
	out := RowMajor(shape...)
	out.Offset = l.Offset
	if l.Contiguous() {
		return out, true
	}
	Coalesce(&l)
	// Each run of l that has one stride must be split evenly among the new dimensions.
	run, used := l.Rank-1, 1
	for d := len(shape) - 1; d >= 0; d-- {
		if used == l.Sizes[run] && run > 0 {
			run, used = run-1, 1
		}
		out.Strides[d] = l.Strides[run] * used
		if used *= shape[d]; l.Sizes[run]%used != 0 {
			return Layout{}, false
		}
	}
	return out, true
}

// Broadcast returns the packed layout of the shape that a and b broadcast to, and whether there is one.
func Broadcast(a, b *Layout) (Layout, bool) {
	if a.Rank < b.Rank {
		a, b = b, a
	}
	sizes := a.Sizes
	for d, size := range b.Shape() {
		switch at := &sizes[a.Rank-b.Rank+d]; {
		case *at == 1:
			*at = size
		case size != 1 && size != *at:
			return Layout{}, false
		}
	}
	return RowMajor(sizes[:a.Rank]...), true
}

// Coalesce rewrites layouts of one shape with as few dimensions as they can share,
// and at least one. The row-major order of their elements stays as it is.
func Coalesce(layouts ...*Layout) {
	first := layouts[0]
	rank := 0
	for d := range first.Rank {
		size := first.Sizes[d]
		if size == 1 {
			continue
		}
		merge := rank > 0
		for _, l := range layouts {
			merge = merge && l.Strides[rank-1] == l.Strides[d]*size
		}
		if merge {
			rank--
			size *= first.Sizes[rank]
		}
		for _, l := range layouts {
			l.Sizes[rank], l.Strides[rank] = size, l.Strides[d]
		}
		rank++
	}
	for _, l := range layouts {
		clear(l.Sizes[rank:l.Rank])
		clear(l.Strides[rank:l.Rank])
		if l.Rank = rank; rank == 0 {
			l.push(1, 1)
		}
	}
}

// Order returns l's dimensions from the largest stride to the smallest. Equal strides keep their order.
func (l *Layout) Order() (dims [MaxRank]int) {
	for d := range l.Rank {
		at := d
		for ; at > 0 && l.Strides[dims[at-1]] < l.Strides[d]; at-- {
			dims[at] = dims[at-1]
		}
		dims[at] = d
	}
	return dims
}
