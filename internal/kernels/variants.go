package kernels

import (
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/kernel"
)

// variants returns a function that builds the kernel for each form once.
func variants[Form comparable](name string, define func(k *kernel.Builder, form Form)) func(Form) *kernel.Kernel {
	return collect.Memo(func(form Form) *kernel.Kernel {
		return kernel.New(name, func(k *kernel.Builder) { define(k, form) })
	})
}
