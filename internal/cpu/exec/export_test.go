package exec

import "testing"

// SetGrain makes even small launches split into tasks, until the test ends.
func SetGrain(t *testing.T, work float64) {
	old := grain
	grain = work
	t.Cleanup(func() { grain = old })
}
