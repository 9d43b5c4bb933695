package cuda

import (
	"slices"
	"sync"

	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	segmentBytes = 4 << 20
	// An upload waits only if maxSegments are all full of data that the GPU has yet to read.
	maxSegments = 16
	// Each upload starts on a cache line of its own.
	stagingAlignment = 64
)

// hostLink is the part of the driver that uploads need.
type hostLink interface {
	AllocPinned(bytes int) ([]byte, error)
	CopyIn(dst device.Ptr, pinned []byte) error
	NewEvent() (driver.Event, error)
	DestroyEvent(e driver.Event)
	Record(e driver.Event) error
	Reached(e driver.Event) (bool, error)
	Wait(e driver.Event) error
}

// staging is a ring of pinned segments. An upload is copied into it and leaves from there when
// the stream gets that far, so that neither the caller nor its buffer waits for the GPU.
type staging struct {
	link hostLink
	mu   sync.Mutex
	ring []segment // the oldest first; the last is being filled
	used int       // bytes of the last
}

type segment struct {
	memory  []byte
	drained driver.Event // follows the last copy out of a full segment
}

func (s *staging) upload(dst device.Ptr, src []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(src) > 0 {
		if len(s.ring) == 0 || s.used == segmentBytes {
			if err := s.advance(); err != nil {
				return err
			}
		}
		room := s.ring[len(s.ring)-1].memory[s.used:]
		n := copy(room, src)
		if err := s.link.CopyIn(dst, room[:n]); err != nil {
			return err
		}
		s.used += layout.CeilDiv(n, stagingAlignment) * stagingAlignment
		dst, src = dst+device.Ptr(n), src[n:]
	}
	return nil
}

// advance puts an empty segment last: the oldest if the GPU is done with it, or else a new one.
func (s *staging) advance() error {
	if len(s.ring) == 0 {
		return s.grow()
	}
	if err := s.link.Record(s.ring[len(s.ring)-1].drained); err != nil {
		return err
	}
	oldest := s.ring[0]
	drained, err := s.link.Reached(oldest.drained)
	if err != nil {
		return err
	}
	if !drained && len(s.ring) < maxSegments && s.grow() == nil {
		return nil
	}
	if err := s.link.Wait(oldest.drained); err != nil {
		return err
	}
	s.ring, s.used = append(slices.Delete(s.ring, 0, 1), oldest), 0
	return nil
}

func (s *staging) grow() error {
	drained, err := s.link.NewEvent()
	if err != nil {
		return err
	}
	memory, err := s.link.AllocPinned(segmentBytes)
	if err != nil {
		s.link.DestroyEvent(drained)
		return err
	}
	s.ring, s.used = append(s.ring, segment{memory, drained}), 0
	return nil
}
