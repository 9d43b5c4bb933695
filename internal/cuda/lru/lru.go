// Package lru bounds a cache of things that must be freed by hand, such as a library's plans.
package lru

import "container/list"

// Cache holds the values that were used last. It is not safe for concurrent use.
type Cache[K comparable, V any] struct {
	limit   int
	free    func(V)
	entries map[K]*list.Element
	order   list.List // of *entry, the latest first
}

type entry[K comparable, V any] struct {
	key   K
	value V
}

// New returns a cache of at most limit values, which calls free on each one that it drops.
func New[K comparable, V any](limit int, free func(V)) *Cache[K, V] {
	return &Cache[K, V]{limit: limit, free: free, entries: map[K]*list.Element{}}
}

// Get returns the value for key. If there is none it calls build, whose failure is not kept.
func (c *Cache[K, V]) Get(key K, build func() (V, error)) (V, error) {
	if element, ok := c.entries[key]; ok {
		c.order.MoveToFront(element)
		return element.Value.(*entry[K, V]).value, nil
	}
	value, err := build()
	if err != nil {
		return value, err
	}
	c.entries[key] = c.order.PushFront(&entry[K, V]{key, value})
	if c.order.Len() > c.limit {
		oldest := c.order.Remove(c.order.Back()).(*entry[K, V])
		delete(c.entries, oldest.key)
		c.free(oldest.value)
	}
	return value, nil
}
