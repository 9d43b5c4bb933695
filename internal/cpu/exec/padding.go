package exec

import "math"

// clipped makes an access whose shifted indices are out of range in some lanes, and reports whether it is such a one.
// It narrows the plane to the other lanes, where the access is an ordinary one. A load gives zero in the rest.
func (m *machine) clipped(s *step) bool {
	first, end := m.inRange(s)
	if first == (extent{}) && end == m.extent {
		return false
	}
	if s.kind == kindLoad {
		m.result(s, m.rows)
		m.zero(s)
	}
	if first.rows >= end.rows || first.lanes >= end.lanes {
		return true
	}
	all := m.extent
	m.corner, m.extent = first, extent{end.rows - first.rows, end.lanes - first.lanes}
	m.position[m.rowCursor] += first.rows
	m.position[m.laneCursor] += first.lanes
	elements, whole := m.whole(s)
	m.move(s, elements, whole, m.rows)
	m.position[m.rowCursor] -= first.rows
	m.position[m.laneCursor] -= first.lanes
	m.corner, m.extent = extent{}, all
	return true
}

// inRange returns the corners of the part of the plane where no shifted index of an access is out of range.
func (m *machine) inRange(s *step) (first, end extent) {
	end = m.extent
	for i, a := range s.access.axes {
		if !a.pads {
			continue
		}
		index, size := min(max(m.integer(a.value), math.MinInt/2), math.MaxInt/2)+m.position[a.cursor], m.views[s.ref].Sizes[i]
		switch {
		case a.cursor == m.laneCursor:
			first.lanes, end.lanes = max(first.lanes, -index), min(end.lanes, size-index)
		case a.cursor == m.rowCursor:
			first.rows, end.rows = max(first.rows, -index), min(end.rows, size-index)
		case index < 0 || index >= size:
			return first, extent{}
		}
	}
	return first, end
}
