package cuda

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/internal/device"
)

// pretendCard is a card whose addresses count from the start of its memory.
type pretendCard struct {
	memory []byte
	pinned int
}

func (c *pretendCard) AllocPinned(size int) ([]byte, error) {
	c.pinned += size
	return make([]byte, size), nil
}

func (c *pretendCard) FreePinned(memory []byte) error {
	c.pinned -= len(memory)
	return nil
}

func (c *pretendCard) CopyIn(dst device.Ptr, pinned []byte) error {
	copy(c.memory[dst:][:len(pinned)], pinned)
	return nil
}

func (c *pretendCard) CopyOutPinned(pinned []byte, src device.Ptr) error {
	copy(pinned, c.memory[src:][:len(pinned)])
	return nil
}

func TestOffloadedValuesComeBackAndTheirPagesAreReused(t *testing.T) {
	const largest, most = 24 * hostPageBytes, 5
	r, card := rand.New(rand.NewPCG(1, 0)), &pretendCard{memory: make([]byte, 2*largest+100)}
	for i := 0; i < largest+100; i += 97 {
		card.memory[i] = byte(r.Uint32())
	}
	type value struct {
		*hostPages
		want []byte
	}
	pool, back := &hostPool{link: card}, card.memory[largest+100:]
	var held []value
	for turn := 0; turn < 12 || len(held) > 0; turn++ {
		if turn < 12 {
			size := r.IntN(largest)
			o, err := pool.offload(device.Ptr(turn), size)
			if err != nil {
				t.Fatal(err)
			}
			held = append(held, value{o, card.memory[turn:][:size]})
		}
		if turn < 12 && len(held) < most {
			continue
		}
		if err := pool.trim(); err != nil || card.pinned == 0 || card.pinned > 2*slabPages*hostPageBytes {
			t.Fatalf("%d bytes are pinned for %d values: %v", card.pinned, len(held), err)
		}
		i := r.IntN(len(held))
		if err := held[i].reload(largest + 100); err != nil || !bytes.HasPrefix(back, held[i].want) {
			t.Fatalf("a value of %d bytes came back changed: %v", len(held[i].want), err)
		}
		held[i].free()
		held = slices.Delete(held, i, i+1)
	}
	if err := pool.trim(); err != nil || card.pinned != 0 {
		t.Errorf("%d bytes stay pinned: %v", card.pinned, err)
	}
}
