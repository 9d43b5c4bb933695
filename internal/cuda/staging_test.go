package cuda

import (
	"bytes"
	"errors"
	"testing"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
)

// idleLink is a GPU that copies nothing until it is waited for, and so finds any segment that is reused early.
type idleLink struct {
	memory      []byte
	copies      []func()
	done        int   // of the copies
	events      []int // how many copies precede each
	waits       int
	pinnedLimit int // in segments
}

func (l *idleLink) AllocPinned(bytes int) ([]byte, error) {
	if l.pinnedLimit == 0 {
		return nil, errors.New("no pinned memory")
	}
	l.pinnedLimit--
	return make([]byte, bytes), nil
}

func (l *idleLink) CopyIn(dst device.Ptr, pinned []byte) error {
	l.copies = append(l.copies, func() { copy(l.memory[dst:], pinned) })
	return nil
}

func (l *idleLink) NewEvent() (driver.Event, error) {
	l.events = append(l.events, 0)
	return driver.Event(len(l.events) - 1), nil
}

func (l *idleLink) DestroyEvent(driver.Event) {}

func (l *idleLink) Record(e driver.Event) error {
	l.events[e] = len(l.copies)
	return nil
}

func (l *idleLink) Reached(e driver.Event) (bool, error) { return l.done >= l.events[e], nil }

func (l *idleLink) Wait(e driver.Event) error {
	if l.done < l.events[e] {
		l.waits++
	}
	l.runTo(l.events[e])
	return nil
}

func (l *idleLink) runTo(end int) {
	for ; l.done < end; l.done++ {
		l.copies[l.done]()
	}
}

func TestUploadsWaitOnlyWhenTheRingIsFull(t *testing.T) {
	const piece = segmentBytes/3 + 1
	for _, c := range []struct {
		pinnedLimit, segments int
		waits                 bool
	}{{100, maxSegments - 1, false}, {100, maxSegments + 2, true}, {1, 3, true}} {
		want := noise(3, c.segments*segmentBytes)
		link := &idleLink{memory: make([]byte, len(want)), pinnedLimit: c.pinnedLimit}
		s, buffer := staging{link: link}, make([]byte, piece)
		for at := 0; at < len(want); at += piece {
			succeed(t, s.upload(device.Ptr(at), buffer[:copy(buffer, want[at:])]))
		}
		link.runTo(len(link.copies))
		if !bytes.Equal(link.memory, want) || (link.waits > 0) != c.waits || len(s.ring) > maxSegments {
			t.Errorf("%+v: wrong data, or %d waits on a ring of %d", c, link.waits, len(s.ring))
		}
	}
}
