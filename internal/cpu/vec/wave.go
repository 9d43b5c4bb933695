package vec

import (
	"maps"
	"math"

	"github.com/slate/slate/internal/device"
)

// waveLimit is the largest angle whose sine and cosine the assembly computes accurately.
const waveLimit = 1 << 17

// guardWaves returns the table with its sine and cosine made right for every angle.
func guardWaves(assembly map[key]Func) map[key]Func {
	table := maps.Clone(assembly)
	for name, exact := range map[string]func(float64) float64{"sin": math.Sin, "cos": math.Cos} {
		if fast := table[key{name, F32}]; fast != nil {
			table[key{name, F32}] = guardWave[float32](fast, exact)
			table[key{name, F64}] = guardWave[float64](table[key{name, F64}], exact)
		}
	}
	return table
}

// guardWave sends only the large angles to exact, so that no result depends on its neighbours.
//
//go:noinline
func guardWave[T float](fast Func, exact func(float64) float64) Func {
	return func(b *Block) {
		whole := *b
		for r := range whole.Rows {
			dst, x, _ := whole.row(r)
			for start := 0; start < whole.N; {
				end := start + smallAngles[T](x.fromLane(start), whole.N-start)
				if end > start {
					b.Rows, b.N, b.Dst, b.Src[0] = 1, end-start, dst.fromLane(start), x.fromLane(start)
					fast(b)
				}
				if end < whole.N {
					*At[T](dst, end) = T(exact(float64(*At[T](x, end))))
				}
				start = end + 1
			}
		}
		*b = whole
	}
}

// smallAngles counts the lanes of x, up to n, before the first that is beyond waveLimit or is NaN.
func smallAngles[T float](x Operand, n int) int {
	for i := range n {
		angle := *(*T)(x.Ptr.Host())
		if small := angle*angle <= waveLimit*waveLimit; !small {
			return i
		}
		x.Ptr += device.Ptr(x.Lane)
	}
	return n
}

func (o Operand) fromLane(i int) Operand { return o.Transposed().From(i).Transposed() }
