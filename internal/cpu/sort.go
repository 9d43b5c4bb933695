package cpu

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/layout"
)

const (
	// sortGrain is the fewest elements that are worth a task.
	sortGrain = 2048
	// Rows from radixLength on are sorted by their keys' bytes, and shorter ones by comparison.
	radixLength = 256
	// A row is searched for its first k, and not sorted, if it is selectRatio times as long.
	selectRatio = 16
	signBit     = 1 << 63
)

// entry is an element of a row. Keys rise in the order asked for, whatever the type.
type entry struct {
	key    uint64
	column int64
}

func (e entry) compare(f entry) int {
	if e.key != f.key {
		return cmp.Compare(e.key, f.key)
	}
	return cmp.Compare(e.column, f.column)
}

func (q *queue) Sort(s *device.Sort) error {
	rows, n, k := s.In.Sizes[0], s.In.Sizes[1], s.Indices.Sizes[1]
	if rows == 0 || k == 0 {
		return nil
	}
	rowsPerTask := max(sortGrain/n, 1)
	tasks := layout.CeilDiv(rows, rowsPerTask)
	workers := parallel.Workers(tasks)
	bytes := workers * 2 * n * int(unsafe.Sizeof(entry{}))
	workspace, err := q.scratch.Alloc(bytes)
	if err != nil {
		return err
	}
	defer q.scratch.Free(workspace, bytes)
	in, t, descending := s.In.First(), s.In.DType, s.Descending
	indices := elements[int64](s.Indices.First(), rows*k)
	parallel.For(workers, tasks, func(worker, task int) {
		own := elements[entry](workspace, workers*2*n)[worker*2*n:]
		entries, spare := own[:n], own[n:2*n]
		for row := task * rowsPerTask; row < min((task+1)*rowsPerTask, rows); row++ {
			readKeys(entries, in+device.Ptr(row*n*t.Size()), t, descending)
			for i, e := range firstInOrder(entries, spare, k) {
				indices[row*k+i] = e.column
			}
		}
	})
	return nil
}

func readKeys(entries []entry, row device.Ptr, t dtype.DType, descending bool) {
	switch t {
	case dtype.Float64:
		fillKeys(entries, row, descending, floatKey)
	case dtype.Float32:
		fillKeys(entries, row, descending, func(x float32) uint64 { return floatKey(float64(x)) })
	case dtype.BFloat16:
		fillKeys(entries, row, descending, func(x uint16) uint64 { return floatKey(float64(half.FromBFloat16(x))) })
	case dtype.Float16:
		fillKeys(entries, row, descending, func(x uint16) uint64 { return floatKey(float64(half.FromFloat16(x))) })
	case dtype.Int64:
		fillKeys(entries, row, descending, func(x int64) uint64 { return uint64(x) ^ signBit })
	case dtype.Int32:
		fillKeys(entries, row, descending, func(x int32) uint64 { return uint64(int64(x) - math.MinInt32) })
	default:
		fillKeys(entries, row, descending, func(x uint8) uint64 { return uint64(x) })
	}
}

func fillKeys[T any](entries []entry, row device.Ptr, descending bool, key func(T) uint64) {
	var flip uint64
	if descending {
		flip = math.MaxUint64
	}
	for i, x := range elements[T](row, len(entries)) {
		entries[i] = entry{key(x) ^ flip, int64(i)}
	}
}

// floatKey makes the two zeros equal and NaN the largest. It keeps trailing zero bits, whose bytes need no sorting.
func floatKey(x float64) uint64 {
	if math.IsNaN(x) {
		return math.MaxUint64
	}
	magnitude, negative := math.Float64bits(x)&^signBit, -(math.Float64bits(x) >> 63) // a branch on the sign would be mispredicted
	return signBit + (magnitude ^ negative - negative)
}

// firstInOrder returns the k least entries in order. It overwrites both slices.
func firstInOrder(entries, spare []entry, k int) []entry {
	if k*selectRatio <= len(entries) {
		return selectLeast(entries, k)
	}
	if len(entries) >= radixLength {
		return radixSort(entries, spare)[:k]
	}
	slices.SortFunc(entries, entry.compare)
	return entries[:k]
}

// selectLeast gathers candidates at the front, and drops the worse half whenever it has 2k.
func selectLeast(entries []entry, k int) []entry {
	kept := entries[:k]
	slices.SortFunc(kept, entry.compare)
	for _, e := range entries[k:] {
		if e.key >= kept[k-1].key {
			continue
		}
		if kept = append(kept, e); len(kept) == 2*k {
			slices.SortFunc(kept, entry.compare)
			kept = kept[:k]
		}
	}
	slices.SortFunc(kept, entry.compare)
	return kept[:k]
}

// radixSort returns whichever of the two slices ends up with the entries in order.
func radixSort(from, to []entry) []entry {
	var varying uint64
	for _, e := range from {
		varying |= e.key ^ from[0].key
	}
	for shift := 0; shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var next [256]int
		for _, e := range from {
			next[byte(e.key>>shift)]++
		}
		start := 0
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, e := range from {
			digit := byte(e.key >> shift)
			to[next[digit]] = e
			next[digit]++
		}
		from, to = to, from
	}
	return from
}
