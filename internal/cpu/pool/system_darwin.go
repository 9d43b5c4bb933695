package pool

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/slate/slate/internal/device"
)

const mapFlags = unix.MAP_PRIVATE | unix.MAP_ANON

func adviseHuge([]byte, bool) {}

// decommit maps fresh pages over the range, since advice alone does not lower the resident size here.
func decommit(start uintptr, size int) {
	// If this fails, the old pages stay usable.
	_, _ = unix.MmapPtr(-1, 0, device.Ptr(start).Host(), uintptr(size), readWrite, mapFlags|unix.MAP_FIXED)
}

func physicalMemory() int64 {
	bytes, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt64 / 2
	}
	return int64(bytes)
}
