//go:build !unix

package vec

import "testing"

// guarded returns plain memory: only stray writes are found on this system.
func guarded(_ *testing.T, bytes int) []byte { return make([]byte, bytes) }
