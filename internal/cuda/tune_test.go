package cuda

import (
	"path/filepath"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	lang "github.com/slate/slate/kernel"
)

// ballast puts enough memory in use to give tuning all the room that it can take.
func (r rig) ballast() { bufferOn(r.T, r.dev, 32*trialBytes) }

// meter is a source of workspaces with a budget, as a session is.
type meter struct {
	device.Allocator
	budget, inUse, peak int
}

func (m *meter) Alloc(bytes int) (device.Ptr, error) {
	if m.inUse+bytes > m.budget {
		return 0, &device.MemoryError{Requested: int64(bytes), InUse: int64(m.inUse), Capacity: int64(m.budget)}
	}
	m.inUse += bytes
	m.peak = max(m.peak, m.inUse)
	return m.Allocator.Alloc(bytes)
}

func (m *meter) Free(p device.Ptr, bytes int) {
	m.inUse -= bytes
	m.Allocator.Free(p, bytes)
}

// metered returns a rig with no plans, whose workspaces come from a meter, and a count of the entries of a cache that starts empty.
func metered(t *testing.T, budget int, cache files.Cache) (r rig, m *meter, entries func() int) {
	d, dir := restarted(firstGPU(t)), t.TempDir()
	t.Setenv(files.CacheVariable, dir)
	m = &meter{Allocator: d, budget: budget}
	q, err := d.Open(m)
	succeed(t, err)
	t.Cleanup(q.Close)
	r = rig{t, q.(*Queue)}
	r.ballast()
	return r, m, func() int {
		found, _ := filepath.Glob(filepath.Join(dir, string(cache), "*"))
		return len(found)
	}
}

var addRowMax = newSample("add_row_max_to", []dtype.DType{f32, f32}, func(k *lang.Builder) {
	y, x := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols")
	r := k.Grid("rows")
	top := k.Max("cols", func(c lang.Range) lang.Value { return x.Load(r, c) })
	k.Tiles("cols", func(c lang.Range) { y.Store(x.Load(r, c).Add(top), r, c) })
})

func TestATrialFitsItsRoomOrNeedsNone(t *testing.T) {
	const multiprocessors, bytes = 132, 8192 * 2048 * 4
	l := addRowMax.launch(t, map[string]int{"rows": 8192, "cols": 2048})
	for _, room := range []int{0, bytes / 16, bytes / 2, 2 * bytes} {
		l.Args[0].Base, l.Args[1].Base, l.Guarded = 2*bytes, bytes, false
		if trialOf(l, multiprocessors, room) != l {
			t.Errorf("in %d bytes, a launch that reads nothing of what it writes is not its own trial", room)
		}
		for _, change := range []func(){func() { l.Guarded = true }, func() { l.Args[0].Base, l.Guarded = bytes, false }} {
			change()
			if trial := trialOf(l, multiprocessors, room); trial == l || (trial != nil) != (room >= bytes/2) || trial != nil && scratchBytes(trial) > room {
				t.Errorf("in %d bytes, the trial of a launch that cannot be repeated is %+v", room, trial)
			}
		}
	}
}

func TestTuningAKernelBorrowsFromItsSessionAndKeepsToTheBudget(t *testing.T) {
	for _, c := range []struct {
		inPlace             bool
		budget, least, made int
	}{{true, trialBytes, tuneFromBytes / 2, 1}, {true, 1 << 20, 0, 0}, {false, 1 << 20, 1, 1}} {
		t.Run("", func(t *testing.T) {
			r, m, entries := metered(t, c.budget, tunings)
			l := addRowMax.launch(t, map[string]int{"rows": 4096, "cols": 2048})
			if r.fill(&l.Args[1], constant(1)); c.inPlace {
				l.Args[0] = l.Args[1]
			} else {
				r.fill(&l.Args[0], constant(0))
			}
			r.must(r.Launch(l))
			r.expect(&l.Args[0], 0, func(int) float64 { return 2 })
			if entries() != c.made || m.peak < c.least || m.inUse != 0 {
				t.Errorf("%+v: it made %d tunings, with %+v", c, entries(), m)
			}
		})
	}
}

// Its sums are long and few, so the library offers algorithms that split them, in a workspace.
func TestTuningAProductBorrowsFromItsSessionAndLeavesNoTrace(t *testing.T) {
	const side, depth = 256, 1 << 15
	r, m, entries := metered(t, trialBytes, "cublaslt")
	matrix := func(d dtype.DType, rows, columns int, element func(int) ir.Number) device.View {
		v := device.View{DType: d, Layout: layout.RowMajor(1, rows, columns)}
		r.fill(&v, element)
		return v
	}
	product := device.MatMul{
		A: matrix(dtype.Float16, side, depth, constant(1)), B: matrix(dtype.Float16, depth, side, constant(1)),
		C: matrix(f32, side, side, func(i int) ir.Number { return ir.Number{Float: float64(i % 2)} }), Alpha: 1, Beta: 3,
	}
	r.must(r.MatMul(&product))
	r.expect(&product.C, 0, func(i int) float64 { return float64(depth + 3*(i%2)) })
	if entries() != 1 || m.peak == 0 || m.inUse != 0 {
		t.Errorf("it made %d tunings, with %+v", entries(), m)
	}
}

func TestAProductCountsItsTilesOnlyBesideRivalsThoughItsChoiceIsRecalled(t *testing.T) {
	r, m, entries := metered(t, trialBytes, "cublaslt")
	if r.dev.ctx.Capability() != 90 {
		t.Skip("only Hopper's kernels are known to count their tiles")
	}
	matrix := func(rows, columns int) device.View {
		v := device.View{DType: dtype.BFloat16, Layout: layout.RowMajor(1, rows, columns)}
		r.fill(&v, constant(1))
		return v
	}
	const side, depth = 4096, 256
	product := device.MatMul{A: matrix(side, depth), B: matrix(depth, side), C: matrix(side, side), Alpha: 1}
	for rivals := range 2 {
		for _, choice := range []string{"tuned", "recalled"} {
			q, err := restarted(r.dev).Open(m)
			r.must(err)
			r.must(q.MatMul(&product))
			m.peak = 0
			r.must(q.MatMul(&product))
			if q.Close(); (m.peak > 0) != (rivals > 0) || entries() != 1+rivals {
				t.Errorf("beside %d rivals, a %s product takes %d bytes, and there are %d tunings", rivals, choice, m.peak, entries())
			}
		}
		r.dev.ctx.Rivals.Add(1)
		t.Cleanup(func() { r.dev.ctx.Rivals.Add(-1) })
	}
	r.expect(&product.C, 0, func(int) float64 { return depth })
}
