package train

import (
	"testing"
	"time"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestAStepIsTimedFromTheEndOfTheLastWithoutWhatWasSetAside(t *testing.T) {
	const pause = 20 * time.Millisecond
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		m := newMeter(s)
		start := m.since
		endsAfter := func(d time.Duration) logLine { return m.finished(logLine{Tokens: 600}, start.Add(d)) }
		tensortest.Equal(t, "the first step's time", endsAfter(2*time.Minute).MS, 120_000)
		tensortest.Equal(t, "the second's rate", endsAfter(3*time.Minute).TokensPerSecond, 10)
		tensortest.Must(t, m.aside(func() error { time.Sleep(pause); return nil }))
		if ms := endsAfter(time.Hour).MS; ms > milliseconds(57*time.Minute-pause) || ms < milliseconds(56*time.Minute) {
			t.Errorf("the step after a pause took %v ms", ms)
		}
	})
}
