package fusion

import "sync"

// cacheEntries bounds a cache. A training step of a large model needs a few hundred.
const cacheEntries = 1 << 13

// cache holds what is dear to make, for all goroutines. When it is full, it starts again.
type cache[V comparable] struct {
	mu      sync.RWMutex
	entries map[string]V
}

func (c *cache[V]) get(key []byte, build func() V) V {
	c.mu.RLock()
	v, found := c.entries[string(key)]
	c.mu.RUnlock()
	if found {
		return v
	}
	v = build()
	c.mu.Lock()
	defer c.mu.Unlock()
	if first, found := c.entries[string(key)]; found {
		return first
	}
	if c.entries == nil || len(c.entries) == cacheEntries {
		c.entries = map[string]V{}
	}
	c.entries[string(key)] = v
	return v
}
