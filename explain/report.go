// Package explain shows where a program's memory and time go.
package explain

import (
	"time"

	"github.com/slate/slate/internal/record"
	"github.com/slate/slate/tensor"
)

// Report is what a recording found.
type Report struct {
	Device    string
	PeakBytes int64
	Elapsed   time.Duration
	Ops       []OpTime
}

// Record runs body in a frame, as [tensor.Scope.Do] does, and reports on it.
func Record(s *tensor.Scope, body func() error) (*Report, error) {
	log, err := record.Run(s, record.Limit, body)
	if log == nil {
		return nil, err
	}
	return &Report{Device: s.Device().String(), PeakBytes: log.Peak, Elapsed: log.Elapsed, Ops: opTimes(log)}, err
}
