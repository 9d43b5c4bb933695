package replay

import "slices"

// Stream is where calls go.
type Stream interface {
	// Make makes a call now.
	Make(c *Call)
	// Capture returns a graph of calls, in which each follows only its parents. It queues nothing.
	Capture(calls []*Call, parents []Set) (Graph, error)
}

// Graph is the work of some calls, which can be queued as one.
type Graph interface {
	// Update gives call i, a kernel, the words of c in later launches.
	Update(i int, c *Call) error
	// Launch queues the work, after all that is on the stream and before all that follows.
	Launch()
	// Free may be called while the work is queued.
	Free()
}

// recording is a graph, with the calls that it stands for just now.
type recording struct {
	Graph
	calls     []Call
	ancestors []Set
}

// record returns nil if the calls cannot be captured. It leaves them as they are.
func record(s Stream, calls []*Call) *recording {
	r, copies := &recording{calls: make([]Call, len(calls))}, make([]*Call, len(calls))
	for i, c := range calls {
		copies[i] = new(Call)
		copies[i].copyFrom(c)
		r.calls[i].copyFrom(c)
	}
	parents, ancestors := order(calls)
	graph, err := s.Capture(copies, parents)
	if err != nil {
		return nil
	}
	r.Graph, r.ancestors = graph, ancestors
	return r
}

// fit makes the graph do exactly what calls would, of which there are as many as it has. If it cannot, the graph is of no more use.
func (r *recording) fit(calls []*Call) bool {
	for i, c := range calls {
		old := &r.calls[i]
		sameWords, sameUses := slices.Equal(c.Words, old.Words), slices.Equal(c.Uses, old.Uses)
		switch {
		case c.ID != old.ID || c.Kernel != old.Kernel || !sameWords && !c.Kernel || !sameUses && !inOrder(calls, r.ancestors, i):
			return false
		case !sameWords || !sameUses:
			old.copyFrom(c)
		}
		if !sameWords && r.Update(i, c) != nil {
			return false
		}
	}
	return true
}
