package cuda

import (
	"testing"
	"time"

	"github.com/slate/slate/internal/device"
)

func TestAStampSaysWhenWorkEndedThoughItIsReadLate(t *testing.T) {
	const late = time.Second
	q := queueOn(t, firstGPU(t))
	start := time.Now()
	ended, err := q.(device.Marker).Stamp()
	succeed(t, err)
	succeed(t, q.Sync())
	synced := time.Now()
	time.Sleep(late)
	end, err := ended()
	succeed(t, err)
	if end.Before(start.Add(-late/100)) || end.After(synced.Add(late/2)) {
		t.Errorf("it says %v after the start, and the work had ended after %v", end.Sub(start), synced.Sub(start))
	}
}
