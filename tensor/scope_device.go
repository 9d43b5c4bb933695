package tensor

import (
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/device"
)

// Device is where a scope's tensors live and its ops run. Devices may be compared with ==.
type Device struct {
	impl device.Device
	err  error // why there is none
}

// CPU returns the host. It uses up to GOMAXPROCS cores, and the widest vector
// instructions that they have, unless SLATE_CPU names lesser ones, such as avx2 or portable.
func CPU() Device {
	impl, err := cpu.Get()
	return Device{impl, err}
}

// CUDA returns the NVIDIA GPU with the given index. Its driver and libraries are
// loaded at run time; the error says which is missing, and how to get it.
func CUDA(index int) (Device, error) {
	impl, err := cuda.Open(index)
	if err != nil {
		return Device{err: err}, err
	}
	return Device{impl: impl}, nil
}

// Devices returns the CPU, and then each GPU that can be used.
func Devices() []Device {
	devices := []Device{CPU()}
	count, _ := cuda.Count() // no driver is no GPU
	for i := range count {
		if d, err := CUDA(i); err == nil {
			devices = append(devices, d)
		}
	}
	return devices
}

// String returns "cpu", or "cuda:0" and so on.
func (d Device) String() string {
	if d.impl == nil {
		return "no device"
	}
	return d.impl.Name()
}

// IsCPU reports whether d is the host.
func (d Device) IsCPU() bool { return d.impl != nil && d.impl.OnHost() }

// HasBFloat16 reports whether d has instructions for products of bfloat16: a GPU of compute capability 8.0
// or more, or a CPU with AVX512-BF16 or AMX. Any CPU computes them, but gains no speed without those. An older GPU may refuse them.
func (d Device) HasBFloat16() bool {
	impl, ok := d.impl.(interface{ HasBFloat16() bool })
	return ok && impl.HasBFloat16()
}

// DeviceMemory counts a device's memory in bytes, for the whole process. [Stats] has one scope's share.
type DeviceMemory struct {
	InUseBytes        int64
	ReservedBytes     int64 // held from the system: in use, or cached for reuse
	PeakReservedBytes int64
}

// Memory returns what the process holds on d.
func (d Device) Memory() DeviceMemory {
	if d.impl == nil {
		return DeviceMemory{}
	}
	u := d.impl.Usage()
	return DeviceMemory{u.InUse, u.Reserved, u.PeakReserved}
}

// Trim gives the memory that is cached on d back to the system.
func (d Device) Trim() {
	if d.impl != nil {
		d.impl.Trim()
	}
}
