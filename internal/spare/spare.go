// Package spare keeps dead objects for reuse, so that a small op gives the collector little to do.
package spare

// most bounds a list: it is enough for a training step, and at most about 2 MB.
const most = 4096

// List holds objects that nothing refers to. It is for one goroutine at a time.
type List[T any] struct{ dead []*T }

// New returns a zero T.
func (l *List[T]) New() *T {
	last := len(l.dead) - 1
	if last < 0 {
		return new(T)
	}
	x := l.dead[last]
	l.dead = l.dead[:last]
	return x
}

// Put zeroes x, and keeps it if there is room.
func (l *List[T]) Put(x *T) {
	var zero T
	if *x = zero; len(l.dead) < most {
		l.dead = append(l.dead, x)
	}
}
