package pool

import (
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/slate/slate/internal/device"
)

// held is a block with a mark at each end, which an overlapping block or a page given back too soon would erase.
type held struct {
	address device.Ptr
	bytes   int
	mark    byte
}

func (h held) at(offset int) *byte { return (*byte)((h.address + device.Ptr(offset)).Host()) }

func hold(t *testing.T, p *Pool, bytes int) held {
	address, err := p.Alloc(bytes)
	if err != nil || address%alignment != 0 {
		t.Errorf("%d bytes gave %#x, %v", bytes, address, err)
	}
	h := held{address, bytes, byte(bytes%255 + 1)}
	*h.at(0), *h.at(bytes - 1) = h.mark, h.mark
	return h
}

func (h held) free(t *testing.T, p *Pool) {
	if *h.at(0) != h.mark || *h.at(h.bytes - 1) != h.mark {
		t.Errorf("a block of %d bytes was overwritten", h.bytes)
	}
	p.Free(h.address, h.bytes)
}

func newPool(t *testing.T) *Pool {
	p := New()
	t.Cleanup(func() {
		p.Trim()
		if u := p.Usage(); u.InUse != 0 || u.Reserved != 0 {
			t.Errorf("with everything freed, usage is %+v", u)
		}
		for _, h := range []*heap{&p.small, &p.large} {
			if len(h.free.byStart) != len(h.arenas) {
				t.Errorf("%d arenas are left in %d pieces", len(h.arenas), len(h.free.byStart))
			}
		}
	})
	return p
}

// churn keeps replacing blocks by others of up to 2^bits bytes, and returns the most that it held.
func churn(t *testing.T, p *Pool, seed uint64, rounds int, bits float64) (peak int) {
	random, blocks, total := rand.New(rand.NewPCG(seed, 0)), make([]held, 40), 0
	for range rounds {
		h := &blocks[random.IntN(len(blocks))]
		if total -= h.bytes; h.bytes > 0 {
			h.free(t, p)
		}
		*h = hold(t, p, int(math.Exp2(bits*math.Sqrt(random.Float64()))))
		total += h.bytes
		peak = max(peak, total)
	}
	for _, h := range blocks {
		if h.bytes > 0 {
			h.free(t, p)
		}
	}
	return peak
}

func TestBlocksKeepTheirContentsAmongGoroutines(t *testing.T) {
	p := newPool(t)
	p.large.arenaSize = 2 * hugePage
	var users sync.WaitGroup
	for seed := range uint64(4) {
		users.Go(func() {
			for round := range uint64(4) {
				churn(t, p, 4*seed+round, 500, 22.5)
				p.Trim()
			}
		})
	}
	users.Wait()
}

func TestChangingShapesStayNearThePeak(t *testing.T) {
	p := newPool(t)
	peak := int64(churn(t, p, 1, 3000, 25))
	if got := p.Usage().PeakReserved; got > peak+peak/slackShare+slackBytes+40*hugePage {
		t.Errorf("%d bytes were reserved for a peak of %d", got, peak)
	}
}

func TestGapsAreGivenBackAsThePoolGrows(t *testing.T) {
	p := newPool(t)
	var pins []held
	for size := 64 << 20; size <= 80<<20; size += 4 << 20 {
		block := hold(t, p, size)
		pins = append(pins, hold(t, p, size))
		block.free(t, p) // too small for the next
	}
	if u := p.Usage(); u.Reserved > u.InUse+(80<<20)+u.InUse/8+slackBytes {
		t.Errorf("usage is %+v", u)
	}
	for _, h := range pins {
		h.free(t, p)
	}
}

func TestARepeatedStepNeedsNoNewMemory(t *testing.T) {
	p := newPool(t)
	churn(t, p, 2, 500, 22)
	first := p.Usage()
	for range 5 {
		churn(t, p, 2, 500, 22)
	}
	if u := p.Usage(); u != first {
		t.Errorf("usage went from %+v to %+v", first, u)
	}
}

func TestIdleMemoryGoesBack(t *testing.T) {
	p := newPool(t)
	hold(t, p, 8*hugePage).free(t, p)
	sweepUntil := func(reserved int64, meanwhile func()) (sweeps int) {
		for ; p.Usage().Reserved > reserved && sweeps <= 2*staleSweeps; sweeps++ {
			meanwhile()
			p.sweep()
		}
		return sweeps
	}
	if n := sweepUntil(hugePage, func() { hold(t, p, hugePage).free(t, p) }); n < staleSweeps/2 || n > staleSweeps {
		t.Errorf("a busy pool gave back its unused pages after %d sweeps", n)
	}
	if n := sweepUntil(0, func() {}); n > quietSweeps {
		t.Errorf("a quiet pool gave back its pages after %d sweeps", n)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeper != nil {
		t.Error("an empty pool is still being swept")
	}
}

func TestAbsurdRequestsAreRefused(t *testing.T) {
	p := newPool(t)
	p.capacity = min(p.capacity, 1<<30)
	defer hold(t, p, 1<<29).free(t, p)
	for _, bytes := range []int{1<<29 + 1, 1 << 50, math.MaxInt, -1} {
		var refusal *device.MemoryError
		if _, err := p.Alloc(bytes); !errors.As(err, &refusal) || *refusal != (device.MemoryError{Requested: int64(bytes), InUse: 1 << 29, Capacity: p.capacity}) {
			t.Errorf("%d bytes gave %v", bytes, err)
		}
	}
	p.capacity = math.MaxInt64 / 2
	if _, err := p.Alloc(1 << 60); err == nil {
		t.Error("more than the address space was granted")
	}
}
