package explain

import (
	"fmt"
	"path"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/internal/profile"
	"github.com/slate/slate/internal/site"
	"github.com/slate/slate/internal/storage"
	"github.com/slate/slate/tensor"
)

// formatVersion rises when a field of the JSON form goes, or changes its meaning.
const formatVersion = 1

// Report is what a recording found. Events that differ in nothing but their time are listed once, with a count.
type Report struct {
	Version int    `json:"version"` // of the JSON form
	Device  string `json:"device"`
	// PeakBytes is the most that the scope had in use at once during the recording.
	PeakBytes int64 `json:"peak_bytes"`
	// OtherScopesBytes is the size of the Params that were used here but made in another root scope.
	// That scope counts them, so they are in neither this one's Stats nor the rest of the report.
	OtherScopesBytes int64         `json:"other_scopes_bytes"`
	Elapsed          time.Duration `json:"elapsed_ns"`
	// Failure is the error that ended the recorded work early, if one did.
	Failure string `json:"failure,omitempty"`
	// Truncated says that the recording reached its limit. PeakBytes is still exact, but the rest
	// covers only the part before that, and there is no advice.
	Truncated bool `json:"truncated"`

	Advice   []Advice `json:"advice"`   // up to three, largest first
	Timeline []Sample `json:"timeline"` // up to about 2,000
	Peak     int      `json:"peak"`     // the index in Timeline of the first highest sample
	Alive    []Origin `json:"alive"`    // at that sample, largest first
	Reuses   []Reuse  `json:"reuses"`   // their bytes are what [tensor.Stats].ReusedBytes rose by
	Misses   []Miss   `json:"misses"`
	Copies   []Copy   `json:"copies"`
	Ops      []OpTime `json:"ops"`   // slowest first
	Graph    *Graph   `json:"graph"` // nil unless the program is small

	// PlannedReuses are deferred results that were stored over an operand which nothing needed any more.
	PlannedReuses []Reuse  `json:"planned_reuses"`
	Fusions       []Fusion `json:"fusions"` // slowest first
	// Recomputed and Offloaded are by the op that made the values, and Snapshots by the one that overwrote them.
	// Their bytes are what RecomputedBytes, OffloadedBytes and SnapshotBytes of [tensor.Stats] rose by.
	Recomputed []Traffic `json:"recomputed"`
	Offloaded  []Traffic `json:"offloaded"`
	Snapshots  []Traffic `json:"snapshots"`
	Stretches  []Stretch `json:"stretches"` // most frequent first

	steps []*profile.Step
	work  []profile.Work
}

// Record runs body in a frame, as [tensor.Scope.Do] does, and reports on it.
//
// If body fails, for want of memory perhaps, the error comes with a report of the work until then.
// The report is nil only if recording was refused: inside a Function, a backward or another recording.
func Record(s *tensor.Scope, body func() error) (*Report, error) {
	return recordUpTo(profile.Limit, s, body)
}

func recordUpTo(limit int, s *tensor.Scope, body func() error) (*Report, error) {
	log, err := bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]().Profile(s, limit, body)
	if log == nil {
		return nil, err
	}
	r := &Report{
		Version: formatVersion, Device: s.Device().String(), PeakBytes: log.Peak, OtherScopesBytes: log.Foreign,
		Elapsed: log.Elapsed, Truncated: log.Cut, steps: log.Steps, work: log.Work,
	}
	if err != nil {
		r.Failure = err.Error()
	}
	a := &analysis{Log: log, lines: map[site.Site]Line{}}
	peak := log.PeakAt()
	r.Timeline, r.Peak = a.timeline(peak)
	r.Advice, r.Alive, r.Graph = a.advice(), a.aliveAt(peak), a.graph()
	r.Reuses, r.Misses, r.Copies, r.Ops = a.reuses(log.Reuses), a.misses(), a.copies(), opTimes(log)
	r.PlannedReuses, r.Fusions, r.Stretches = a.reuses(log.PlannedReuses), a.fusions(), a.stretches()
	r.Recomputed, r.Offloaded, r.Snapshots = a.traffic(log.Recomputed), a.traffic(log.Offloaded), a.traffic(log.Snapshots)
	return r, err
}

// Line is a line of the program's own Go. It is zero if unknown.
type Line struct {
	File   string `json:"file"`
	Number int    `json:"number"`
}

// String returns the form "model.go:41".
func (l Line) String() string {
	if l.File == "" {
		return "unknown line"
	}
	return fmt.Sprintf("%s:%d", path.Base(l.File), l.Number)
}

// Call is an op as one line of the program called it, or the backward of that.
type Call struct {
	Op       string `json:"op"`
	Backward bool   `json:"backward"`
	Line     Line   `json:"line"`
}

// String returns the form "Exp (model.go:41)" or "backward of Exp (model.go:41)".
func (c Call) String() string { return fmt.Sprintf("%s (%s)", c.name(), c.Line) }

func (c Call) name() string {
	switch {
	case c.Op == "":
		return "an earlier op"
	case c.Backward:
		return "backward of " + c.Op
	}
	return c.Op
}

// analysis turns a log into the parts of a report.
type analysis struct {
	*profile.Log
	lines map[site.Site]Line
}

func lineOf(s site.Site) Line {
	file, number := s.Position()
	return Line{file, number}
}

func (a *analysis) line(s site.Site) Line {
	line, known := a.lines[s]
	if !known {
		line = lineOf(s)
		a.lines[s] = line
	}
	return line
}

func (a *analysis) call(actor storage.Actor) Call {
	return Call{actor.Op, actor.Backward, a.line(actor.Site)}
}

// typeName returns the form "float32[8 8]".
func typeName(d dtype.DType, shape []int) string { return fmt.Sprintf("%s%v", d, shape) }

func typeOf(b *profile.Buffer) string {
	switch {
	case b.DType != 0:
		return typeName(b.DType, b.Shape)
	case b.Born == 0:
		return "from before the recording"
	}
	return "workspace"
}
