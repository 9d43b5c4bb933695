package pool

import (
	"testing"
	"testing/fstest"
)

// The kernel answers with zeros once it has taken a page back.
func TestOnlyTrimHandsPagesToTheKernel(t *testing.T) {
	p := newPool(t)
	h := hold(t, p, hugePage)
	h.free(t, p)
	before := *h.at(0)
	p.Trim()
	if after := *h.at(0); before != h.mark || after != 0 {
		t.Errorf("the mark %d was %d before and %d after", h.mark, before, after)
	}
}

func TestTheLowestCgroupLimitCounts(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		300: {
			"proc/self/cgroup":             "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max": "max\n",
			"sys/fs/cgroup/a/memory.max":   "300\n",
			"sys/fs/cgroup/memory.max":     "400\n",
		},
		500: {
			"proc/self/cgroup":                           "3:cpu:/x\n2:memory:/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "500\n",
		},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != want {
			t.Errorf("the limit is %d, want %d", got, want)
		}
	}
}
