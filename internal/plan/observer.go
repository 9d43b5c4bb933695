package plan

// Job names a piece of work that may run after it was submitted, or more than once.
type Job int64

// Observer is told what a planner does. It must not call back into the planner to change it.
type Observer interface {
	Submitted(job Job)
	// Started reports that a launch is about to get memory and run, until Ended. The first of the jobs is its root.
	Started(l *Launch, jobs []Job)
	Ended()
	// Stored reports that job has put v in memory, which may be an operand's, and whether it had computed v before.
	Stored(v *Value, job Job, again bool)
	// Snapshotted reports that twin holds some or all of v, which the running launch overwrites.
	Snapshotted(twin, v *Value)
	// Changed reports that who needs v may have changed.
	Changed(v *Value)
}

func (p *Planner) observeLaunch(l *Launch, nodes []*node) (end func()) {
	jobs := make([]Job, len(nodes))
	for i, n := range nodes {
		jobs[i] = Job(n.seq)
	}
	p.Observer.Started(l, jobs)
	return p.Observer.Ended
}

// Keeps reports whether v would stay in memory for the recipes that read it, if nothing else needed it.
func (p *Planner) Keeps(v *Value) bool {
	return v.Armed() || v.users != nil && v.node == nil && !v.blank && p.tiny(v)
}

// Armed reports whether a result that is needed would be computed from v. Other recipes are forgotten when v is overwritten.
func (v *Value) Armed() bool { return v.armed[atAll] > 0 }

// Reader returns one of the jobs that v is kept for: an armed one, if it can.
func (v *Value) Reader() (Job, Actor) {
	o := v.users
	for o.next != nil && v.Armed() && o.node.wanted[atAll] == 0 {
		o = o.next
	}
	return Job(o.node.seq), o.node.by
}

// HasRecipe reports whether v can be computed again.
func (v *Value) HasRecipe() bool { return v.node != nil && !v.node.lastTime }
