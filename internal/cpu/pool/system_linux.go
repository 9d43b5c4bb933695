package pool

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/slate/slate/internal/device"
)

const mapFlags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE

func adviseHuge(memory []byte, huge bool) {
	advice := unix.MADV_NOHUGEPAGE
	if huge {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(memory, advice) // a kernel without huge pages is only slower
}

func decommit(start uintptr, size int) {
	// This fails only for locked pages, which stay usable.
	_ = unix.Madvise(unsafe.Slice((*byte)(device.Ptr(start).Host()), size), unix.MADV_DONTNEED)
}

// physicalMemory returns the machine's memory, or the container's if that is less.
func physicalMemory() int64 {
	limit := cgroupLimit(os.DirFS("/"))
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		limit = min(limit, int64(info.Totalram)*int64(info.Unit))
	}
	return limit
}

// cgroupLimit returns the lowest memory limit of this process's control groups and their parents.
func cgroupLimit(root fs.FS) int64 {
	limit := int64(math.MaxInt64 / 2)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // without the file there are no groups
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		name, limits := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for group = path.Join("/", group); limits; group, limits = path.Dir(group), group != "/" {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controller, group, name))
			if bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				limit = min(limit, bytes)
			}
		}
	}
	return limit
}
