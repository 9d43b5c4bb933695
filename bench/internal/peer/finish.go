package peer

import (
	"runtime"

	"github.com/slate/slate/tensor"
)

// Finish has results computed, and waits for them. Call it in their frame: Slate drops work whose result
// nobody can see, because its frame has ended or the collector has found its handle to be lost.
func Finish(results ...*tensor.Tensor) error {
	defer runtime.KeepAlive(results)
	return results[0].Scope().Sync()
}
