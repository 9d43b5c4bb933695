package storage

import (
	"slices"
	"time"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/plan"
)

// DownloadLater starts the work that v needs, and returns a function to call once. That is Download, except that it does
// not wait for work which has been asked for since, if the device allows that. No such work may write the elements of v.
func (s *Session) DownloadLater(v View) (download func(data []byte) error, err error) {
	st := v.Storage
	if err := st.readable(plan.Read); err != nil {
		return nil, err
	}
	marker, ok := s.queue.(device.Marker)
	if !ok || st.Bytes() == 0 {
		return func(data []byte) error { return s.Download(data, v) }, nil
	}
	base, last := st.block().address(false), s.launch.ID
	atMark, err := marker.Mark()
	return func(data []byte) error {
		if st.block() == nil || st.block().ptr != base || st.valid() != nil {
			_, _ = atMark(nil, 0) // only to end it
			return s.Download(data, v)
		}
		sound, err := atMark(data, base+device.Ptr(v.Layout.Offset*st.dtype.Size()))
		switch {
		case err != nil:
			return err
		case !sound:
			return s.Download(data, v) // which says what went wrong
		}
		s.unsure = slices.DeleteFunc(s.unsure, func(l checkedLaunch) bool { return l.id <= last })
		return nil
	}, err
}

// Stamp is that of a [device.Marker], for the work that has been started. Any other device has ended that already.
func (s *Session) Stamp() (ended func() (time.Time, error), err error) {
	if marker, ok := s.queue.(device.Marker); ok {
		return marker.Stamp()
	}
	now := time.Now()
	return func() (time.Time, error) { return now, nil }, nil
}
