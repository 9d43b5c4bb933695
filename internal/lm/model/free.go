package model

import (
	"fmt"
	"os"
	"strings"

	"github.com/slate/slate/internal/bridge"
	"github.com/slate/slate/tensor"
)

func usage(d tensor.Device) (capacity, free int64) {
	_ = tensor.Run(d, func(s *tensor.Scope) error { // a device that fails says so when it is used
		capacity, free = bridge.Get[tensor.Tensor, tensor.Scope, tensor.Param, tensor.BackwardOption]().Room(s)
		return nil
	})
	return capacity, free
}

// Capacity returns the most bytes that a scope on d may ever hold, or 0 if the device does not say.
func Capacity(d tensor.Device) int64 {
	capacity, _ := usage(d)
	return capacity
}

// Free returns how many bytes a new scope on d can count on, beside what other programs hold, or 0 if that is not known.
func Free(d tensor.Device) int64 {
	_, free := usage(d)
	if !d.IsCPU() {
		return free
	}
	meminfo, _ := os.ReadFile("/proc/meminfo") // only Linux says
	_, rest, _ := strings.Cut(string(meminfo), "MemAvailable:")
	var kiB int64
	if _, err := fmt.Sscan(rest, &kiB); err == nil {
		free = min(free, kiB<<10)
	}
	return free / 10 * 9 // Go's heap, and the rounding of the pool, are outside a scope's count
}
