package cuda

import (
	"slices"
	"sync/atomic"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// Lists up to these lengths need no allocation.
const usualWords, usualArgs = 64, 12

// binding is all of a launch that its program and its signature decide. It does not change.
type binding struct {
	program   *ir.Program
	signature []int
	kernel    *kernel
	shape     driver.Shape
	words     []uint64
	spans     []device.Ptr // the bytes of each argument
}

// bindings holds those of the latest launches, by hash. It is safe for concurrent use.
type bindings [1 << bindingBits]atomic.Pointer[binding]

const bindingBits = 10

// get returns the binding of l. If that is not at hand, it calls choose for the kernel.
func (c *bindings) get(l *device.Launch, choose func() (*kernel, error)) (*binding, error) {
	const golden = 0x9e3779b97f4a7c15
	signature, hash := codegen.AppendSignature(make([]int, 0, usualWords), l), kernelsOf(l.Program).seed
	for _, n := range signature {
		hash = (hash>>32 ^ hash + uint64(n)) * golden
	}
	place := &c[hash>>(64-bindingBits)]
	if b := place.Load(); b != nil && b.program == l.Program && slices.Equal(b.signature, signature) {
		return b, nil
	}
	k, err := choose()
	if err != nil {
		return nil, err
	}
	b := k.bind(l)
	b.signature = append(b.signature, signature...)
	place.Store(b)
	return b, nil
}

func (k *kernel) bind(l *device.Launch) *binding {
	b := &binding{program: l.Program, kernel: k, spans: make([]device.Ptr, len(l.Args))}
	b.shape = driver.Shape{Block: [3]int{k.Threads}, Shared: k.Shared, Awaits: true}
	b.words, b.shape.Grid[0] = k.Bind(l, k.resident)
	for i := range l.Args {
		b.spans[i] = device.Ptr(l.Args[i].SpanBytes())
	}
	return b
}

// run queues l, whose binding is b.
func (d *Device) run(b *binding, l *device.Launch, fault device.Ptr) error {
	words, uses := append(make([]uint64, 0, usualWords), b.words...), make([]replay.Use, 0, usualArgs)
	b.kernel.Complete(words, l, fault)
	for i, span := range b.spans {
		uses = append(uses, replay.Use{Start: l.Args[i].Base, End: l.Args[i].First() + span, Writes: l.Program.Tensors[i].Written()})
	}
	for _, i := range b.kernel.Early {
		uses[i].Early = true
	}
	if fault != 0 && (l.Guarded || l.Program.Checked) {
		uses = append(uses, replay.Use{Start: fault, End: fault + device.Ptr(faultBytes), Writes: l.Program.Checked})
	}
	return d.ctx.Launch(b.kernel.function, b.shape, words, uses...)
}
