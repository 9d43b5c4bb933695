package kernel

import (
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/site"
)

// Kernel is a function over tensors that runs on any device. Run it with tensor.Launch.
// It does not change once made, and is safe for concurrent use.
type Kernel ir.Handle

// New builds a kernel by running define once. It is compiled at its first launch on each device,
// for the dtypes and strides of that launch.
//
// A mistake in the definition is kept: [Kernel.Err] returns it, and a launch fails with it.
func New(name string, define func(k *Builder)) *Kernel {
	builtIn := site.Library(1)
	return (*Kernel)(ir.NewHandle(ir.Build(name, func(b *ir.Builder) {
		b.BuiltIn = builtIn
		if define == nil {
			b.Fail("its definition is nil")
		}
		define(&Builder{b})
	})))
}

func (k *Kernel) handle() *ir.Handle { return (*ir.Handle)(k) }

// Err returns the first mistake in the kernel's definition or in a call of With, or nil.
// It names the kernel and the line of Go.
func (k *Kernel) Err() error {
	_, err := k.handle().Program()
	return err
}

// With returns the kernel with a value for the named [Builder.Scalar] or [Builder.Constant].
func (k *Kernel) With(name string, value float64) *Kernel {
	return (*Kernel)(k.handle().Bind(name, ir.Number{Float: value}, false))
}

// WithInt is With for a [Builder.IntScalar].
func (k *Kernel) WithInt(name string, value int64) *Kernel {
	return (*Kernel)(k.handle().Bind(name, ir.Number{Float: float64(value), Int: value}, true))
}
