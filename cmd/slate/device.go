package main

import (
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/tensor"
)

// openDevice returns the device that --device names. For "auto" that is the GPU if it can be used.
func openDevice(name string, c *console.Console) (tensor.Device, error) {
	return chooseDevice(name, func() (tensor.Device, error) { return tensor.CUDA(0) }, c)
}

// chooseDevice is openDevice with a choice of GPU.
func chooseDevice(name string, openGPU func() (tensor.Device, error), c *console.Console) (tensor.Device, error) {
	if name == "cpu" {
		return tensor.CPU(), nil
	}
	gpu, err := openGPU()
	switch {
	case err == nil:
		return gpu, nil
	case name == "cuda":
		return gpu, fmt.Errorf("--device cuda: %w; or use --device cpu", err)
	}
	if !cuda.Absent() {
		c.Printf("note:  using the CPU, since the GPU cannot be used: %v", err)
	}
	return tensor.CPU(), nil
}

// computeType returns the type that --precision names. For "auto" that is bfloat16 on a GPU that has it.
func computeType(name string, d tensor.Device) dtype.DType {
	if name == "bfloat16" || name == "auto" && !d.IsCPU() && d.HasBFloat16() {
		return dtype.BFloat16
	}
	return dtype.Float32
}
