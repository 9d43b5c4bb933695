package arena

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/slate/slate/internal/device"
)

const page, mib = 2 << 20, 1 << 20

// fakeCard is a Backend that checks what the driver would.
type fakeCard struct {
	t        *testing.T
	next     device.Ptr
	free     int
	chunks   map[device.Ptr]int
	pages    map[device.Ptr]bool
	maps     int
	busy     bool  // work may be running
	mapError error // if not nil, Map fails with it
}

func newFake(t *testing.T, capacity int) (*Arena, *fakeCard) {
	card := &fakeCard{t: t, next: page, free: capacity, chunks: map[device.Ptr]int{}, pages: map[device.Ptr]bool{}}
	a, err := New(card, page, int64(capacity))
	if err != nil {
		t.Fatal(err)
	}
	return a, card
}

func (c *fakeCard) Reserve(bytes int) (device.Ptr, error) {
	c.next += device.Ptr(bytes)
	return c.next - device.Ptr(bytes), nil
}

func (c *fakeCard) Map(p device.Ptr, bytes int) error {
	if c.mapError != nil {
		return c.mapError
	}
	if bytes > c.free {
		return ErrExhausted
	}
	for at := p; at < p+device.Ptr(bytes); at += page {
		if c.pages[at] || p%page != 0 || bytes%page != 0 || at >= c.next {
			c.t.Errorf("mapping %d bytes at %#x is not allowed", bytes, p)
		}
		c.pages[at] = true
	}
	c.chunks[p], c.free, c.maps, c.busy = bytes, c.free-bytes, c.maps+1, true
	return nil
}

func (c *fakeCard) Unmap(p device.Ptr, bytes int) error {
	if c.chunks[p] != bytes || c.busy {
		c.t.Errorf("unmapping %d bytes at %#x, where %d were mapped, with busy=%v", bytes, p, c.chunks[p], c.busy)
	}
	for at := p; at < p+device.Ptr(bytes); at += page {
		delete(c.pages, at)
	}
	delete(c.chunks, p)
	c.free += bytes
	return nil
}

func (c *fakeCard) Sync() error {
	c.busy = false
	return nil
}

type block struct {
	at   device.Ptr
	size int
}

func alloc(t *testing.T, a *Arena, size int) block {
	t.Helper()
	p, err := a.Alloc(size)
	if err != nil {
		t.Fatal(err)
	}
	return block{p, size}
}

// check verifies that the blocks are aligned, apart and backed, and that the counts are right.
func check(t *testing.T, a *Arena, card *fakeCard, live []block) {
	t.Helper()
	inUse, end := 0, device.Ptr(0)
	for _, b := range slices.SortedFunc(slices.Values(live), func(x, y block) int { return int(x.at) - int(y.at) }) {
		if b.at < end || b.at%Alignment != 0 {
			t.Fatalf("the block at %#x is misaligned or overlaps one that ends at %#x", b.at, end)
		}
		inUse, end = inUse+b.size, b.at+device.Ptr(b.size)
		for at := b.at / page * page; at < end; at += page {
			if !card.pages[at] {
				t.Fatalf("the block at %#x has no memory at %#x", b.at, at)
			}
		}
	}
	if u := a.Usage(); u.InUse != int64(inUse) || u.Reserved != int64(len(card.pages)*page) || u.PeakReserved < u.Reserved {
		t.Fatalf("usage is %+v, with %d bytes in use and %d pages mapped", u, inUse, len(card.pages))
	}
}

func TestRandomUseKeepsBlocksApartAndBacked(t *testing.T) {
	a, card := newFake(t, 512*mib)
	random := rand.New(rand.NewPCG(1, 1))
	var live []block
	refusals := 0
	for range 3000 {
		switch roll := random.IntN(100); {
		case roll < 2:
			a.Trim()
		case roll < 48 && len(live) > 0:
			i := random.IntN(len(live))
			a.Free(live[i].at, live[i].size)
			live = slices.Delete(live, i, i+1)
		default:
			size := 1 + random.IntN(1<<random.IntN(29))
			var exhausted *device.MemoryError
			if p, err := a.Alloc(size); err == nil {
				live = append(live, block{p, size})
			} else if refusals++; !errors.As(err, &exhausted) {
				t.Fatal(err)
			}
		}
		card.busy = true
		check(t, a, card, live)
	}
	for _, b := range live {
		a.Free(b.at, b.size)
	}
	a.Trim()
	if u := a.Usage(); u.Reserved != 0 || len(a.small.gaps.bySize) != 1 || len(a.large.gaps.bySize) != 1 || refusals == 0 {
		t.Errorf("after %d refusals, an empty arena has the usage %+v and the gaps %v and %v", refusals, u, a.small.gaps.bySize, a.large.gaps.bySize)
	}
}

func TestExhaustionGivesTheCacheBackFirst(t *testing.T) {
	a, card := newFake(t, 200*mib)
	hole, kept := alloc(t, a, 100*mib), alloc(t, a, 60*mib)
	a.Free(hole.at, hole.size)
	wide := alloc(t, a, 120*mib) // fits the card only with the hole's memory
	check(t, a, card, []block{kept, wide})

	a.Free(wide.at, wide.size)
	card.free -= 50 * mib // another process takes some
	for _, size := range []int{130 * mib, 1 << 62} {
		var got *device.MemoryError
		want := device.MemoryError{Requested: int64(size), InUse: 60 * mib, Capacity: 200 * mib}
		if _, err := a.Alloc(size); !errors.As(err, &got) || *got != want || a.Usage().Reserved != 60*mib {
			t.Errorf("got %v with the usage %+v, want %+v and nothing cached", err, a.Usage(), want)
		}
	}
	check(t, a, card, []block{kept, alloc(t, a, 80*mib)})
}

func TestABrokenCardIsNotCalledFull(t *testing.T) {
	a, card := newFake(t, 64*mib)
	card.mapError = errors.New("illegal address")
	if _, err := a.Alloc(mib); !errors.Is(err, card.mapError) {
		t.Errorf("got %v, want the card's own error", err)
	}
	check(t, a, card, nil)
}

// A step of a transformer: each layer saves some activations among temporaries, and backward
// frees them in reverse while it makes gradients, which the optimizer frees.
func TestTrainingHoldsLittleMoreThanItsPeakAndThenMapsNothing(t *testing.T) {
	const layers, tokens, width, hidden, words = 30, 16384, 576, 1536, 49152
	weights := []int{width * 960, width * width, width * 2 * hidden, hidden * width, width, width}
	saved := []int{tokens * 4, tokens * 960 * 2, tokens * 9 * 4, tokens * width * 2, tokens * width * 2, tokens * 2 * hidden * 2}
	a, card := newFake(t, 80<<30)
	var peak int64
	take := func(size int) block {
		b := alloc(t, a, size)
		peak = max(peak, a.Usage().InUse)
		return b
	}
	free := func(blocks ...block) {
		for _, b := range blocks {
			a.Free(b.at, b.size)
		}
	}
	for range 3 * layers {
		for _, n := range weights {
			take(4 * n)
		}
	}
	var mapsOfFirstStep int
	for step := range 3 {
		var stack, grads []block
		for range layers {
			for _, size := range saved {
				temporary := take(tokens * hidden * 2)
				stack = append(stack, take(size))
				free(temporary)
			}
		}
		free(take(4096*words*2), take(32*mib))
		for i, b := range slices.Backward(stack) {
			workspace := take(73 * mib)
			grads = append(grads, take(4*weights[i%len(weights)]))
			free(workspace, b)
		}
		free(grads...)
		if step == 0 {
			mapsOfFirstStep = card.maps
		}
	}
	if held := a.Usage().PeakReserved; float64(held) > 1.1*float64(peak) || card.maps != mapsOfFirstStep {
		t.Errorf("held %d bytes for a peak of %d, and mapped %d times after the first step", held, peak, card.maps-mapsOfFirstStep)
	}
}

func TestGoroutinesShareAnArena(t *testing.T) {
	a, card := newFake(t, 1<<30)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			for size := 1 + i; size < 32*mib; size *= 2 {
				if err := Borrow(a, size, func(device.Ptr) error { a.Trim(); return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	check(t, a, card, nil)
}
