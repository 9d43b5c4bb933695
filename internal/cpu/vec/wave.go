package vec

import (
	"maps"
	"math"
)

// waveLimit is the largest angle whose sine and cosine the assembly computes accurately.
const waveLimit = 1 << 17

// guardWaves returns the table with its sine and cosine made right for every angle.
func guardWaves(assembly map[key]Func) map[key]Func {
	table := maps.Clone(assembly)
	for name, exact := range map[string]func(float64) float64{"sin": math.Sin, "cos": math.Cos} {
		if fast := table[key{name, F32}]; fast != nil {
			table[key{name, F32}] = guardWave(fast, exact)
		}
	}
	return table
}

// guardWave sends only the large angles to exact, so that no result depends on its neighbours.
func guardWave(fast Func, exact func(float64) float64) Func {
	large := func(x float32) bool { return math.Float32bits(x)<<1 > math.Float32bits(waveLimit)<<1 }
	return func(b *Block) {
		whole := *b
		for r := range whole.Rows {
			dst, x, _ := whole.row(r)
			for start := 0; start < whole.N; {
				end := start
				for end < whole.N && !large(*At[float32](x, end)) {
					end++
				}
				if end > start {
					b.Rows, b.N, b.Dst, b.Src[0] = 1, end-start, dst.fromLane(start), x.fromLane(start)
					fast(b)
				}
				if end < whole.N {
					*At[float32](dst, end) = float32(exact(float64(*At[float32](x, end))))
				}
				start = end + 1
			}
		}
		*b = whole
	}
}

func (o Operand) fromLane(i int) Operand { return o.Transposed().From(i).Transposed() }
