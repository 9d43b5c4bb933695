package plan

// list is a ring of values, linked through themselves.
type list struct{ head Value }

func (l *list) init() { l.head.before, l.head.after = &l.head, &l.head }

// push moves v to the end of l.
func (l *list) push(v *Value) {
	v.unlist()
	v.list, v.before, v.after = l, l.head.before, &l.head
	v.before.after, l.head.before = v, v
}

func (v *Value) unlist() {
	if v.list != nil {
		v.before.after, v.after.before = v.after, v.before
		v.list, v.before, v.after = nil, nil, nil
	}
}

// all visits the values from the first on. The list must not change meanwhile.
func (l *list) all(yield func(*Value) bool) {
	for v := l.head.after; v != &l.head && yield(v); {
		v = v.after
	}
}
