package train

import (
	"time"

	"github.com/slate/slate/tensor"
)

// meter gives each step the time from the end of the one before it to its own, so that none is left out.
type meter struct {
	s     *tensor.Scope
	since time.Time
	stats tensor.Stats

	steps int
	pace  float64 // milliseconds a step, smoothed
}

func newMeter(s *tensor.Scope) *meter { return &meter{s: s, since: time.Now(), stats: s.Stats()} }

// queued adds its memory to the line of a step.
func (m *meter) queued(r logLine) logLine {
	stats := m.s.Stats()
	r.PeakBytes, r.InUseBytes, r.ReservedBytes = stats.PeakBytes, stats.InUseBytes, m.s.Device().Memory().PeakReservedBytes
	r.ReusedBytes, r.CopiedBytes = stats.ReusedBytes-m.stats.ReusedBytes, stats.CopiedBytes-m.stats.CopiedBytes
	r.TakeCopiedBytes = stats.TakeCopiedBytes - m.stats.TakeCopiedBytes
	m.stats = stats
	return r
}

// finished adds its time, given when the device ended it.
func (m *meter) finished(r logLine, end time.Time) logLine {
	r.MS, m.since = milliseconds(max(end.Sub(m.since), time.Microsecond)), end
	r.TokensPerSecond = 1000 * float64(r.Tokens) / r.MS
	// The first step compiles kernels, so the second replaces it.
	m.pace += (r.MS - m.pace) / float64(min(max(m.steps, 1), 20))
	m.steps++
	return r
}

// aside runs work that is no part of a step.
func (m *meter) aside(work func() error) error {
	start := time.Now()
	err := work()
	m.since, m.stats = m.since.Add(time.Since(start)), m.s.Stats()
	return err
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
