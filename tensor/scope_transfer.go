package tensor

import "github.com/slate/slate/internal/storage"

// transferChunk bounds the bytes of a transfer that are on the Go heap at once.
const transferChunk = 16 << 20

// Transfer returns a contiguous copy of t in the root scope dst, which may be on another device.
// It waits for t's device. No other goroutine may be using either scope meanwhile.
//
// A graph does not cross scopes. So that no gradient is lost unnoticed, t must not track one: pass its [Tensor.Detach].
func Transfer(dst *Scope, t *Tensor) *Tensor {
	from := begin("Transfer", t)
	defer from.end()
	if from.recording(t) {
		from.fail(ErrNoGradient, "it tracks a gradient, which cannot flow back from another scope: pass Detach of it")
	}
	if dst == from.Scope {
		return from.yield(t.Clone())
	}
	to := dst.begin("Transfer")
	defer to.end()
	out := to.empty(t.dtype, t.l.Shape()...)
	source, target := from.packedAs(t, t.dtype).View(-1), out.View(-1)
	size, length := t.dtype.Size(), t.l.Len()
	chunk := transferChunk / size
	buffer := storage.Bytes(make([]int64, (min(chunk, length)*size+7)/8)) // aligned for any dtype
	for start := 0; start < length; start += chunk {
		stop := min(start+chunk, length)
		data := buffer[:(stop-start)*size]
		from.must(from.mem.Download(data, source.Slice(0, start, stop).view()))
		to.must(to.mem.Upload(target.Slice(0, start, stop).view(), data))
	}
	return to.lift(out.fresh(), to.depth)
}
