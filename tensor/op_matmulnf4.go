package tensor

import (
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/kernels"
)

// These are the most rows for which multiplying the codes as they are stored beats expanding the weight once.
const mostRowsOnHost, mostRowsOnCard = 64, 4

// matMulNF4 serves package nn, through the bridge.
func matMulNF4(x, codes, scales *Tensor, rows int) *Tensor {
	c := begin("Linear", x, codes, scales)
	defer c.end()
	s, most := x.scope, mostRowsOnCard
	if s.Device().IsCPU() {
		most = mostRowsOnHost
	}
	if x.dtype == dtype.Float64 || scales.dtype == dtype.Float64 ||
		x.Size(0) == 0 || x.Size(0) > most || x.Size(1)%device.CodeBlock != 0 {
		return nil
	}
	out := s.empty(x.dtype, x.Size(0), rows)
	s.runRoutine(2*float64(x.l.Len())*float64(rows), func(q device.Queue, v []device.View) error {
		return q.MatMulCodes(&device.CodeMatMul{C: v[0], A: v[1], Codes: v[2], Scales: v[3], Levels: &kernels.NF4Levels})
	}, writes(out), reads(s.packedAs(x, x.dtype)), reads(codes), reads(scales))
	return c.yield(out.fresh())
}
