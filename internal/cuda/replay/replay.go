// Package replay turns the runs of GPU calls that keep coming back into CUDA graphs. A graph costs the host one call,
// leaves shorter gaps on the card, and lets small kernels that share no memory run side by side.
//
// It sees only calls, and knows nothing of the programs that make them. Hashes predict which run is coming,
// so that its calls can be held back. A graph is launched only when they have all arrived, and have been compared
// with its own word by word. So a new shape, a moved buffer or another goroutine's work costs time, and nothing else.
package replay

import "github.com/slate/slate/internal/collect"

const (
	// A shorter run is not worth a graph, and a longer one would keep the card waiting for its last call.
	minCalls, maxCalls = 8, 64
	// A run of cutFrom calls ends where the history's top cutBits are 0. Runs so start at the same calls each time round a loop.
	cutFrom, cutBits = 40, 3
	// A run is captured after so many repeats, and after twice as many for each of its graphs that has not lasted.
	firstRepeats, mostSetbacks = 2, 16
	maxRuns                    = 256
)

// run is what has followed one history.
type run struct {
	hashes    []uint64
	complete  bool
	repeats   int
	setbacks  int
	fork      int // where it last went another way
	recording *recording
}

func (r *run) due() bool { return r.complete && r.repeats >= firstRepeats<<r.setbacks }

// forget drops the graph of r, and its calls from the given one on.
func (r *run) forget(from int) {
	if r.due() {
		r.setbacks = min(r.setbacks+1, mostSetbacks)
	}
	if r.recording != nil {
		r.recording.Free()
	}
	r.hashes, r.complete, r.repeats, r.recording = r.hashes[:from], false, 0, nil
}

// Replayer passes calls on to a stream, in an order that gives the same results. It is for one goroutine.
type Replayer struct {
	stream  Stream
	runs    *collect.LRU[uint64, *run]
	history uint64 // a hash of the last 32 calls
	lead    int    // the calls since the last Flush, which the card has to work on meanwhile

	run  *run // nil between runs
	seen int  // of its calls
	held []*Call
}

// New returns a Replayer for s.
func New(s Stream) *Replayer {
	return &Replayer{stream: s, runs: collect.NewLRU[uint64](maxRuns, func(r *run) { r.forget(0) })}
}

// Held returns how many of the latest calls have not been passed on. They must stay as they are.
func (p *Replayer) Held() int { return len(p.held) }

// Add takes the next call.
func (p *Replayer) Add(c *Call) {
	hash := c.hash()
	if p.history = p.history<<2 + hash; c.ID == 0 {
		p.endRun()
		p.stream.Make(c)
		return
	}
	r := p.runFor(hash)
	if r.due() && len(p.held) == p.seen && len(r.hashes) >= minCalls {
		p.held = append(p.held, c)
	} else {
		p.stream.Make(c)
	}
	p.seen, p.lead = p.seen+1, p.lead+1
	if !r.complete {
		r.hashes = append(r.hashes, hash)
	}
	if r.complete && p.seen == len(r.hashes) || !r.complete && p.longEnough() {
		p.endRun()
	}
}

// runFor returns the run that the next call belongs to.
func (p *Replayer) runFor(hash uint64) *run {
	if p.run == nil {
		p.run, _ = p.runs.Get(p.history, func() (*run, error) { return new(run), nil })
	}
	switch r := p.run; {
	case !r.complete || r.hashes[p.seen] == hash:
	case r.fork == p.seen && p.seen > 0: // it has gone two ways here before, and each can have a run of its own
		p.endRun()
		return p.runFor(hash)
	default:
		p.Release()
		r.forget(p.seen)
		r.fork = p.seen
	}
	return p.run
}

// longEnough reports whether a new run should end here. The first after a Flush are short, since the card is idle until they start.
func (p *Replayer) longEnough() bool {
	return p.seen >= min(maxCalls, max(minCalls, p.lead-p.seen)) || p.seen >= cutFrom && p.history>>(64-cutBits) == 0
}

func (p *Replayer) endRun() {
	switch r := p.run; {
	case r == nil:
		return
	case r.complete && p.seen < len(r.hashes) && r.fork != p.seen: // once may be chance, such as another goroutine's wait
		r.fork = p.seen
	case !r.complete || p.seen < len(r.hashes):
		r.forget(p.seen)
		r.complete = true
	case len(p.held) == 0:
		r.repeats++
	case !p.launch(r):
		r.forget(p.seen)
		r.complete = true
	}
	p.Release()
	p.run, p.seen = nil, 0
}

// launch queues the held calls, which are all of r, as a graph if it can.
func (p *Replayer) launch(r *run) bool {
	if r.recording == nil {
		r.recording = record(p.stream, p.held)
	}
	if r.recording == nil || !r.recording.fit(p.held) {
		return false
	}
	r.recording.Launch()
	p.held = p.held[:0]
	return true
}

// Release passes on the held calls, for when the rest of their run is slow to come.
func (p *Replayer) Release() {
	for _, c := range p.held {
		p.stream.Make(c)
	}
	p.held = p.held[:0]
}

// Flush passes on all the calls, for one who is about to wait for them.
func (p *Replayer) Flush() {
	p.endRun()
	p.lead = 0
}
