package exec

import (
	"testing"

	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/ir"
)

// SetGrain makes even small launches split into tasks, until the test ends.
func SetGrain(t *testing.T, work float64) {
	old := grain
	grain = work
	t.Cleanup(func() { grain = old })
}

// Routines counts the routines that have been generated for p at the current level.
func Routines(p *ir.Program) (count int) {
	for _, s := range planOf(p, isa.Current()).steps {
		if s.chain == nil || s.chain.routines.Load() == nil {
			continue
		}
		for _, r := range *s.chain.routines.Load() {
			if r.Routine != nil {
				count++
			}
		}
	}
	return count
}
