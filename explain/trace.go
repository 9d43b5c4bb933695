package explain

import (
	"encoding/json"
	"io"
	"time"
)

// traceEvent is an event of the Trace Event Format. Its times are microseconds.
type traceEvent struct {
	Name     string  `json:"name"`
	Category Phase   `json:"cat,omitempty"`
	Type     string  `json:"ph"`
	Start    float64 `json:"ts"`
	Duration float64 `json:"dur"`
	Process  int     `json:"pid"`
	Thread   int     `json:"tid"`
	Args     any     `json:"args,omitempty"`
}

// The tracks of a trace.
const (
	opsTrack = 1 + iota
	deviceTrack
)

func microseconds(d time.Duration) float64 { return float64(d.Nanoseconds()) / 1e3 }

func slice(name string, phase Phase, track int, start, length time.Duration, args map[string]string) traceEvent {
	return traceEvent{name, phase, "X", microseconds(start), microseconds(length), 1, track, args}
}

// WriteTrace writes a trace that ui.perfetto.dev opens, with tracks for ops, kernels and memory.
//
// How long each kernel took is measured on the device. It is drawn from when the host asked for it
// or when the one before it ended, whichever is later.
func (r *Report) WriteTrace(w io.Writer) error {
	name := func(what string, track int, name string) traceEvent {
		return traceEvent{Name: what, Type: "M", Process: 1, Thread: track, Args: map[string]string{"name": name}}
	}
	events := []traceEvent{name("process_name", 0, "slate"), name("thread_name", opsTrack, "ops"), name("thread_name", deviceTrack, "kernels on "+r.Device)}
	for _, s := range r.steps {
		call := Call{s.Op, s.Backward, lineOf(s.Site)}
		events = append(events, slice(call.name(), phases[s.Phase], opsTrack, s.Start, s.End-s.Start, map[string]string{"line": call.Line.String()}))
	}
	var free time.Duration
	for _, work := range r.work {
		start := max(work.Start, free)
		free = start + work.Duration
		events = append(events, slice(work.Name, phases[work.Phase], deviceTrack, start, work.Duration, map[string]string{"op": work.Step.Op}))
	}
	for _, s := range r.Timeline {
		events = append(events, traceEvent{Name: "bytes", Type: "C", Start: microseconds(s.At), Process: 1, Args: s.Bytes})
	}
	return json.NewEncoder(w).Encode(map[string][]traceEvent{"traceEvents": events})
}
