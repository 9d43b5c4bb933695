package collect

import "sync"

// Memo returns a function that keeps what build gives for each key. Goroutines may share it.
func Memo[K comparable, V any](build func(K) V) func(K) V {
	var built sync.Map
	return func(key K) V {
		found, ok := built.Load(key)
		if !ok {
			found, _ = built.LoadOrStore(key, build(key))
		}
		return found.(V)
	}
}
