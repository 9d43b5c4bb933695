package cuda

import (
	"sync"
	"unsafe"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/coded"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// MatMulCodes multiplies by 4-bit codes as they are stored.
func (q *Queue) MatMulCodes(m *device.CodeMatMul) error {
	levels, err := q.dev.levels.of(q.dev, m.Levels)
	if err != nil {
		return err
	}
	return coded.MatMul(q, m, device.View{Base: levels, DType: dtype.Float32, Layout: layout.RowMajor(len(m.Levels))})
}

// levelTables keeps each table of levels in the device's own memory, for the life of the process. Its zero value is ready.
type levelTables struct {
	mu     sync.Mutex
	tables map[*[16]float64]device.Ptr
}

func (t *levelTables) of(d *Device, levels *[16]float64) (device.Ptr, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if table, ok := t.tables[levels]; ok {
		return table, nil
	}
	var rounded [16]float32
	for i, level := range levels {
		rounded[i] = float32(level)
	}
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&rounded)), unsafe.Sizeof(rounded))
	table, err := d.ctx.Alloc(len(bytes))
	if err == nil {
		err = d.staging.upload(table, bytes)
	}
	if err != nil {
		return 0, err
	}
	if t.tables == nil {
		t.tables = map[*[16]float64]device.Ptr{}
	}
	t.tables[levels] = table
	return table, nil
}
