package storage

import (
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/plan"
)

// smallHost is a device with room for 100 MiB.
type smallHost struct {
	device.Device
	inUse int64
}

const smallCapacity = 100 << 20

func (*smallHost) OnHost() bool { return true }

func (d *smallHost) Usage() device.Usage {
	return device.Usage{InUse: d.inUse, Capacity: smallCapacity}
}

func (d *smallHost) Alloc(bytes int) (device.Ptr, error) {
	if d.inUse+int64(bytes) > smallCapacity {
		return 0, &device.MemoryError{Requested: int64(bytes), InUse: d.inUse, Capacity: smallCapacity}
	}
	d.inUse += int64(bytes)
	return 64, nil
}

func TestOwnersAreFoundAtTheDevicesLimit(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer func() { owners.paidAt = time.Time{} }()
	for _, c := range []struct {
		name             string
		request          int
		searched, spent  bool // a collection has seen the owner alive; the ration is used up
		found, allocated bool
	}{
		{"plenty of room", 10 << 20, false, false, false, true},
		{"little room", 60 << 20, false, false, true, true},
		{"no room", 90 << 20, true, false, true, true},
		{"no ration", 90 << 20, true, true, false, false},
		{"no ration, but a new owner", 90 << 20, false, true, true, true},
	} {
		d, object := &smallHost{inUse: 20 << 20}, new(*int)
		o := NewOwner(object, 20<<20, sync.OnceFunc(func() { d.inUse -= 20 << 20 }))
		if c.searched {
			collect()
		}
		runtime.KeepAlive(object)
		if owners.paidAt = (time.Time{}); c.spent {
			owners.paidAt = time.Now().Add(time.Hour)
		}
		_, err := (&allocator{device: d, ledger: &Ledger{device: d}, planner: plan.New(nil, plan.Options{})}).Alloc(c.request)
		if found := o.gone(); found != c.found || (err == nil) != c.allocated {
			t.Errorf("%s: found: %v, error: %v", c.name, found, err)
		}
		o.Release()
	}
}
