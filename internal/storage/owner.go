package storage

import (
	"errors"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
	"weak"

	"github.com/slate/slate/internal/device"
)

// Owner stands for a Go object that keeps cells, which are emptied once it is unreachable.
//
// Go's collector does not see their memory, so it is run from here: as owners pile up, and when memory is short.
// A collection costs in proportion to the Go heap, and so each of those reasons is rationed.
type Owner struct {
	bytes int64
	gone  func() bool
	empty func()
}

const (
	// leastGrowth is the least that owners must grow by to be worth a collection.
	leastGrowth = 32 << 20
	// cellsPerByte bounds what an owner keeps for each byte that it declares: a half value has a wider gradient and cast.
	cellsPerByte = 7
	// Collections that find nothing may take one part in idleShare of the time, after a first idleBurst.
	idleShare = 20
	idleBurst = 2 * time.Second
)

var owners = struct {
	sync.Mutex
	all      map[*Owner]bool
	bytes    int64     // of all
	survived int64     // the least that bytes has been since the last collection
	added    bool      // since the last collection
	paidAt   time.Time // when the collections that found nothing will have been within their share
}{all: map[*Owner]bool{}}

// NewOwner has empty called once object is unreachable. Empty must not refer to object.
func NewOwner[T any](object *T, bytes int64, empty func()) *Owner {
	pointer := weak.Make(object)
	o := &Owner{bytes, func() bool { return pointer.Value() == nil }, empty}
	runtime.AddCleanup(object, (*Owner).Release, o)
	owners.Lock()
	growth, survived := owners.bytes-owners.survived, owners.survived
	owners.Unlock()
	// As with the collector's own pacing, the work is a constant share of what is allocated.
	if growth > max(leastGrowth, survived) && growth > scannedBytes() {
		collect()
	}
	owners.Lock()
	defer owners.Unlock()
	owners.all[o], owners.added = true, true
	owners.bytes += bytes
	runtime.KeepAlive(object) // its cleanup must find it listed
	return o
}

// scannedBytes returns how much of the Go heap a collection reads.
func scannedBytes() int64 {
	sample := []metrics.Sample{{Name: "/gc/scan/heap:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// Release empties the cells now.
func (o *Owner) Release() {
	owners.Lock()
	defer owners.Unlock()
	o.release()
}

func (o *Owner) release() {
	if o.empty(); owners.all[o] {
		delete(owners.all, o)
		owners.bytes -= o.bytes
		owners.survived = min(owners.survived, owners.bytes)
	}
}

// collect releases the unreachable owners. It does not leave that to their cleanups, which run later.
func collect() {
	owners.Lock()
	before, start := owners.bytes, time.Now()
	owners.Unlock()
	runtime.GC()
	owners.Lock()
	defer owners.Unlock()
	for o := range owners.all {
		if o.gone() {
			o.release()
		}
	}
	if owners.bytes >= before {
		if owners.paidAt.Before(start) {
			owners.paidAt = start
		}
		owners.paidAt = owners.paidAt.Add(idleShare * time.Since(start))
	}
	owners.survived, owners.added = owners.bytes, false
}

func withinRation() bool { return time.Until(owners.paidAt) < idleShare*idleBurst }

// collectAfter collects if that might cure an allocation's error, and reports whether it did.
func collectAfter(err error) bool {
	full, ok := errors.AsType[*device.MemoryError](err)
	if !ok || full.Capacity > 0 && full.Requested > full.Capacity {
		return false
	}
	owners.Lock()
	mayCure := owners.bytes > 0 && (full.Capacity == 0 || cellsPerByte*owners.bytes >= full.InUse+full.Requested-full.Capacity)
	due := mayCure && (owners.added || withinRation())
	owners.Unlock()
	if due {
		collect()
	}
	return due
}

// collectBefore collects if an allocation would leave the host short of memory.
// The system may kill the process before the pool has refused anything.
func collectBefore(d device.Device, bytes int) {
	const large = 1 << 20 // small allocations are spared the locks
	if bytes < large || !d.OnHost() {
		return
	}
	if u := d.Usage(); u.InUse+int64(bytes) < u.Capacity/4*3 || int64(bytes) > u.Capacity {
		return
	}
	owners.Lock()
	due := owners.added && withinRation()
	owners.Unlock()
	if due {
		collect()
	}
}
