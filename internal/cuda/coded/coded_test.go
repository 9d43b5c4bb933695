package coded

import (
	"encoding/binary"
	"errors"
	"math"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/cudatest"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/ir"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/internal/testenv"
)

// withKernel is a device whose products with codes are this package's.
type withKernel struct{ device.Device }

type queue struct {
	device.Queue
	scratch device.Allocator
}

func (d withKernel) Open(scratch device.Allocator) (device.Queue, error) {
	q, err := d.Device.Open(scratch)
	return queue{q, scratch}, err
}

func (q queue) MatMulCodes(m *device.CodeMatMul) error {
	var levels []byte
	for _, level := range m.Levels {
		levels = binary.LittleEndian.AppendUint32(levels, math.Float32bits(float32(level)))
	}
	return arena.Borrow(q.scratch, len(levels), func(table device.Ptr) error {
		return errors.Join(q.Upload(table, levels), MatMul(q, m, device.View{Base: table, DType: dtype.Float32, Layout: layout.RowMajor(len(m.Levels))}))
	})
}

func TestKeepsTheContractOnTheCPU(t *testing.T) {
	devicetest.MatMulCodes(t, withKernel{testenv.Must(cpu.Get())})
}

func TestCompiles(t *testing.T) {
	half := dtype.BFloat16
	cudatest.Compile(t, testenv.Must((*ir.Handle)(product(share{1, 1})).Specialize([]dtype.DType{half, dtype.Uint8, half, half, half, dtype.Float32})))
}
