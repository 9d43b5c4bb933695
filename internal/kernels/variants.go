package kernels

import (
	"sync"

	"github.com/slate/slate/kernel"
)

// variants returns a function that builds the kernel for each form once.
func variants[Form comparable](name string, define func(k *kernel.Builder, form Form)) func(Form) *kernel.Kernel {
	var built sync.Map
	return func(form Form) *kernel.Kernel {
		found, ok := built.Load(form)
		if !ok {
			found, _ = built.LoadOrStore(form, kernel.New(name, func(k *kernel.Builder) { define(k, form) }))
		}
		return found.(*kernel.Kernel)
	}
}
