package proof

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/storage"
)

// someView draws a view of a buffer of 120 elements, under one of several shapes,
// so that the index must tell apart regions whose strides have nothing in common.
func someView(p *program) *layout.Layout {
	l := layout.RowMajor(pick(p, [][]int{{120}, {10, 12}, {12, 10}, {4, 5, 6}, {2, 3, 4, 5}})...)
	for dim := l.Rank - 1; dim >= 0; dim-- {
		size := l.Sizes[dim]
		switch start := p.below(size); p.below(3) {
		case 0:
			l = l.Select(dim, start)
		case 1:
			l = l.Slice(dim, start, start+p.below(size-start+1), 1+p.below(3))
		}
	}
	if l.Rank >= 2 && p.chance(4) {
		l = l.Diagonal(0, 1, p.below(3)-1)
	}
	if l.Rank >= 2 && p.chance(2) {
		l = l.Transpose(0, l.Rank-1)
	}
	return &l
}

func share(a, b *layout.Layout) bool {
	positions := slices.Collect(a.Positions)
	return slices.ContainsFunc(slices.Collect(b.Positions), func(position int) bool { return slices.Contains(positions, position) })
}

// In a strict session a write breaks the claims that it meets, which shows exactly what the index found.
func TestAWriteMeetsExactlyTheClaimsThatItOverlaps(t *testing.T) {
	host, err := cpu.Get()
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		p := &program{t: t}
		session, err := storage.Open(host, storage.Options{})
		p.must(err)
		session.Strict = true
		st, err := session.New(dtype.Uint8, 120)
		p.must(err)
		zero, err := session.New(dtype.Uint8, 1)
		p.must(err)
		type claimed struct {
			*storage.Claim
			view *layout.Layout
		}
		var claims []claimed
		for range p.below(60) {
			view := someView(p)
			if !p.chance(3) {
				claims = append(claims, claimed{st.Claim(view), view})
				continue
			}
			p.must(session.Copy(storage.View{Storage: st, Layout: view}, storage.View{Storage: zero, Layout: &layout.Layout{}}))
			claims = slices.DeleteFunc(claims, func(c claimed) bool {
				met := c.Broken() != nil
				if met != share(c.view, view) {
					t.Fatalf("a write to %v met the claim on %v: %v", *view, *c.view, met)
				}
				if met || p.chance(10) {
					c.Release()
					return true
				}
				return false
			})
		}
		for _, c := range claims {
			c.Release()
		}
		st.Release()
		zero.Release()
		if p.must(session.Close()); session.Ledger().InUse() != 0 {
			t.Fatalf("%d bytes are still in use", session.Ledger().InUse())
		}
	})
}
