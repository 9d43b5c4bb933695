package dist_test

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// valuesOf returns the n values of a rank. They, and their sums over a few ranks, are exact in any type but bool.
func valuesOf(rank, n int, d dtype.DType) []float64 {
	values := make([]float64, n)
	for i := range values {
		switch v := (i + 3*rank + i*rank) % 23; d {
		case dtype.Bool:
			values[i] = float64(v % 2)
		case dtype.Uint8:
			values[i] = float64(v * 11) // so that sums wrap
		default:
			values[i] = float64(v - 11)
		}
	}
	return values
}

func reduced(op dist.Op, ranks, n int, d dtype.DType) []float64 {
	result := valuesOf(0, n, d)
	for rank := 1; rank < ranks; rank++ {
		for i, v := range valuesOf(rank, n, d) {
			switch op {
			case dist.Min:
				result[i] = min(result[i], v)
			case dist.Max:
				result[i] = max(result[i], v)
			default:
				result[i] += v
			}
		}
	}
	for i := range result {
		if op == dist.Mean {
			result[i] /= float64(ranks)
		} else if d == dtype.Uint8 {
			result[i] = math.Mod(result[i], 256)
		}
	}
	return result
}

// checkCollectives runs each collective with shares of n elements.
func checkCollectives(t *testing.T, g *dist.Group, s *tensor.Scope, d dtype.DType, n int, ops ...dist.Op) {
	mine := func(n int) *tensor.Tensor { return tensor.FromSlice(s, valuesOf(g.Rank(), n, d)).To(d) }
	what := func(name string) string { return fmt.Sprintf("%s of %d %s", name, n, d) }
	last := g.Size() - 1

	sent, all := mine(n), tensor.Empty(s, d, g.Size(), n)
	g.AllGather(all, sent)
	g.Broadcast(sent, last)
	tensortest.Values(t, what("Broadcast"), sent, valuesOf(last, n, d), 0)
	for rank := range g.Size() {
		tensortest.Values(t, what("AllGather"), all.Select(0, rank), valuesOf(rank, n, d), 0)
	}
	for _, op := range ops {
		if op == dist.Mean && !d.IsFloat() || op == dist.Sum && d == dtype.Bool {
			continue
		}
		tolerance := 0.0
		if op == dist.Mean {
			tolerance = tensortest.Tolerance(d)
		}
		whole, share, want := mine(g.Size()*n), tensor.Empty(s, d, n), reduced(op, g.Size(), g.Size()*n, d)
		g.ReduceScatter(share, whole, op)
		g.AllReduce(whole, op)
		tensortest.Values(t, what("AllReduce by "+op.String()), whole, want, tolerance)
		tensortest.Values(t, what("ReduceScatter by "+op.String()), share, want[g.Rank()*n:][:n], tolerance)
	}
}

func checkEveryType(t *testing.T, g *dist.Group, s *tensor.Scope) {
	for d := dtype.Float64; d <= dtype.Bool; d++ {
		for _, n := range []int{0, 67} {
			checkCollectives(t, g, s, d, n, dist.Sum, dist.Mean, dist.Min, dist.Max)
		}
	}
}

// MPI is given 4 MiB at a time, counted in the type that an element travels in.
func checkManyPieces(t *testing.T, g *dist.Group, s *tensor.Scope) {
	checkCollectives(t, g, s, dtype.Float64, 1<<19+5, dist.Mean)
	checkCollectives(t, g, s, dtype.BFloat16, 1<<19+5, dist.Sum)
}

func checkViews(t *testing.T, g *dist.Group, s *tensor.Scope) {
	n, rank := float64(g.Size()), float64(g.Rank())
	m := tensor.FromSlice(s, []float64{1, rank, 2, rank}, 2, 2)
	g.AllReduce(m.Select(1, 0), dist.Sum)
	tensortest.Values(t, "a reduced column", m, []float64{n, rank, 2 * n, rank}, 0)

	// The source is a part of the destination, and neither is contiguous.
	table := tensor.Full(s, dtype.Int32, rank, 2, g.Size())
	g.AllGather(table.T(), table.Select(1, g.Rank()))
	row := tensor.Full(s, dtype.Int32, rank, g.Size())
	g.AllGather(row, row.Select(0, 0))
	for r := range g.Size() {
		tensortest.Values(t, "a gathered column", table.Select(1, r), []float64{float64(r), float64(r)}, 0)
		tensortest.Values(t, "a gathered element", row.Select(0, r), []float64{float64(r)}, 0)
	}
}

func checkGate(t *testing.T, g *dist.Group, s *tensor.Scope) {
	x, c := tensor.Ones(s, dtype.Float32, 2).RequireGrad(), tensor.FromSlice(s, []float32{3, 4})
	loss := x.Mul(c).Sum()
	g.AllReduce(c, dist.Sum)
	if c.Version() != 1 || s.Stats().Copies != 1 {
		t.Errorf("version %d and %d copies, want 1 and 1", c.Version(), s.Stats().Copies)
	}
	tensortest.Must(t, loss.Backward())
	tensortest.Values(t, "the gradient", x.Grad(), []float64{3, 4}, 0)

	// Memory that is freed in flight is the first to be handed out again.
	const n = 1 << 16
	for range 5 {
		src, dst := tensor.Ones(s, dtype.Float32, n), tensor.Empty(s, dtype.Float32, g.Size()*n)
		dropped := tensor.Ones(s, dtype.Float32, n)
		g.AllGather(dst, src)
		g.AllReduce(dropped, dist.Sum)
		src.Release()
		dropped.Release()
		a, b := tensor.Full(s, dtype.Float32, 7, n), tensor.Full(s, dtype.Float32, 7, n)
		g.Barrier()
		tensortest.Values(t, "the gathered sum", dst.Sum(), []float64{float64(g.Size() * n)}, 0)
		tensortest.Values(t, "the new tensors' sum", a.Add(b).Sum(), []float64{14 * n}, 0)
	}
}

func checkMisuse(t *testing.T, g *dist.Group, s *tensor.Scope) {
	floats, ints, bools := tensor.Ones(s, dtype.Float32, 1), tensor.Ones(s, dtype.Int32, 1), tensor.Ones(s, dtype.Bool, 1)
	whole, tracked, released := tensor.Ones(s, dtype.Float32, g.Size()), tensor.Ones(s, dtype.Float32, 1).RequireGrad(), floats.Clone()
	released.Release()
	for _, c := range []struct {
		kind   error
		misuse func()
	}{
		{tensor.ErrArgument, func() { g.Broadcast(floats, g.Size()) }},
		{tensor.ErrArgument, func() { g.Broadcast(nil, 0) }},
		{tensor.ErrArgument, func() { g.AllReduce(floats, 0) }},
		{tensor.ErrDType, func() { g.AllReduce(ints, dist.Mean) }},
		{tensor.ErrDType, func() { g.AllReduce(bools, dist.Sum) }},
		{tensor.ErrDType, func() { g.AllGather(whole, ints) }},
		{tensor.ErrShape, func() { g.ReduceScatter(floats, tensor.Ones(s, dtype.Float32, g.Size()+1), dist.Sum) }},
		{tensor.ErrNoGradient, func() { g.AllReduce(tracked, dist.Sum) }},
		{tensor.ErrNoGradient, func() { g.AllGather(whole, tracked) }},
		{tensor.ErrReadOnly, func() { g.AllReduce(floats.Detach(), dist.Sum) }},
		{tensor.ErrOverlap, func() { g.AllReduce(floats.Expand(2), dist.Sum) }},
		{tensor.ErrReleased, func() { g.AllGather(whole, released) }},
		{tensor.ErrReleased, func() { new(dist.Group).Barrier() }},
	} {
		_ = tensortest.Refused(t, s, c.kind, c.misuse)
	}
}

func checkAgreement(t *testing.T, g *dist.Group, _ *tensor.Scope) {
	tensortest.Must(t, g.Agree(nil))
	tensortest.Must(t, g.Agree(map[string]string{"seed": "1", "long": strings.Repeat("x", 100_000)}))
	if g.LocalRank() != g.Rank() {
		t.Errorf("on one machine, rank %d has local rank %d", g.Rank(), g.LocalRank())
	}
	last := g.Size() - 1
	if last == 0 {
		return
	}
	disagree(t, g, map[string]string{"data": "\xff"}, fmt.Sprintf(`data: rank 0 has "\xfe", but rank %d has "\xff"`, last))
	disagree(t, g, map[string]string{"data": "\xfe", "more": ""}, fmt.Sprintf(`more: rank 0 has none, but rank %d has ""`, last))
}

// disagree gives the last rank odd facts, and checks that every rank is told.
func disagree(t *testing.T, g *dist.Group, odd map[string]string, want string) {
	facts := map[string]string{"data": "\xfe"}
	if g.Rank() == g.Size()-1 {
		facts = odd
	}
	if err := g.Agree(facts); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %s", err, want)
	}
}

// A nil pointer must still be Go's panic, whatever handlers the libraries have tried to install.
func checkSignals(t *testing.T, g *dist.Group, _ *tensor.Scope) {
	defer func() {
		if _, ok := recover().(runtime.Error); !ok {
			t.Error("a nil pointer did not panic")
		}
	}()
	nowhere := map[int]*int{}[g.Rank()]
	t.Log(*nowhere)
}

func TestRanksShareTheCores(t *testing.T) {
	inJob(t, 2, func() {
		before := runtime.GOMAXPROCS(0)
		tensortest.Must(t, dist.Run(func(*dist.Group) error { return nil }))
		want := min(before, max(1, runtime.NumCPU()/2))
		if os.Getenv("GOMAXPROCS") != "" {
			want = before
		}
		if got := runtime.GOMAXPROCS(0); got != want {
			t.Errorf("GOMAXPROCS is %d, want %d", got, want)
		}
		if err := dist.Run(func(*dist.Group) error { return nil }); err == nil || !strings.Contains(err.Error(), "only once") {
			t.Errorf("a second Run returned %v", err)
		}
	})
}

func TestAloneLoadsNothing(t *testing.T) {
	t.Setenv("SLURM_NTASKS", "4") // as in the script of an allocation
	t.Setenv("SLURM_PROCID", "0")
	tensortest.Must(t, dist.Run(func(g *dist.Group) error {
		g.Barrier()
		maps, _ := os.ReadFile("/proc/self/maps") // only Linux has it, and only Linux could load a library
		if g.Size() != 1 || slices.ContainsFunc(strings.Fields(string(maps)), func(f string) bool { return strings.Contains(f, "libmpi") }) {
			t.Errorf("a group of %d, with these libraries:\n%s", g.Size(), maps)
		}
		return nil
	}))
}
