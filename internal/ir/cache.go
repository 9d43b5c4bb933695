package ir

import (
	"sync"
	"sync/atomic"
)

// Cache holds at most one value of each Go type, for the life of a program.
type Cache struct {
	mu     sync.Mutex
	values atomic.Pointer[[]any]
}

// Cached returns the *T that c holds, calling build to make it the first time.
// It takes no lock once the value is there.
func Cached[T any](c *Cache, build func() *T) *T {
	if found := lookUp[T](c); found != nil {
		return found
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	found := lookUp[T](c)
	if found == nil {
		found = build()
		values := []any{found}
		if old := c.values.Load(); old != nil {
			values = append(values, *old...)
		}
		c.values.Store(&values)
	}
	return found
}

func lookUp[T any](c *Cache) *T {
	if values := c.values.Load(); values != nil {
		for _, v := range *values {
			if found, ok := v.(*T); ok {
				return found
			}
		}
	}
	return nil
}
