package kernel

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/codegen"
)

// Writes returns the write set: the names of the tensors that the kernel stores or adds to.
// It is inferred from the definition, and a launch takes exactly these through the gate.
func (k *Kernel) Writes() []string {
	p, err := k.handle().Program()
	if err != nil {
		return nil
	}
	var names []string
	for _, t := range p.Tensors {
		if t.Written() {
			names = append(names, t.Name)
		}
	}
	return names
}

// String lists the kernel's IR as it was defined, or gives its mistake. A value named u has one
// number for the program, and one named v has a number for each lane, along the ranges that follow it if any do.
// The listing is for people
// to read, and its form may change.
func (k *Kernel) String() string {
	p, err := k.handle().Program()
	if err != nil {
		return err.Error()
	}
	return p.String()
}

// IR lists what a launch runs on tensors of the given dtypes, one for each: every value has its
// type, constants are folded in, and unused values are gone. The error is the one that such a
// launch would meet. Each [Builder.Constant] must have been given a value.
func (k *Kernel) IR(dtypes ...dtype.DType) (string, error) {
	p, err := k.handle().Specialize(dtypes)
	if err != nil {
		return "", err
	}
	return p.String(), nil
}

// CUDA returns the source that is generated from [Kernel.IR] for contiguous tensors whose
// dimensions have size 1,024, or 64 if they are [Builder.Whole]. Other sizes, strides and cards get variants of it.
// It needs no GPU.
func (k *Kernel) CUDA(dtypes ...dtype.DType) (string, error) {
	p, err := k.handle().Specialize(dtypes)
	if err != nil {
		return "", err
	}
	return codegen.Source(p)
}
