package kernels

import (
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/kernel"
)

// NF4Block is how many elements share a scale.
const NF4Block = device.CodeBlock

// NF4Levels are the values of 4-bit NormalFloat, from the QLoRA paper (arXiv 2305.14314, appendix E).
var NF4Levels = [16]float64{
	-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0,
	0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
}

// QuantizeNF4 stores the largest magnitude of each block, and the number of the level that is nearest to each element over that.
var QuantizeNF4 = kernel.New("quantize_nf4", func(k *kernel.Builder) {
	codes, scales := k.Tensor("codes", "blocks", "bytes"), k.Tensor("scales", "blocks")
	low, high := k.Tensor("low", "blocks", "bytes"), k.Tensor("high", "blocks", "bytes")
	b := k.Grid("blocks")
	scale := k.Max("bytes", func(i kernel.Range) kernel.Value { return low.Load(b, i).Abs().Maximum(high.Load(b, i).Abs()) })
	scales.Store(scale, b)
	divisor := k.Where(scale.EqScalar(0), k.Number(1), scale)
	nearest := func(x kernel.Value) kernel.Value {
		x = x.Div(divisor)
		code := k.Number(0).Float()
		for n := 1; n < len(NF4Levels); n++ {
			code = k.Where(x.GtScalar((NF4Levels[n-1]+NF4Levels[n])/2), k.Number(float64(n)), code)
		}
		return code
	}
	k.Tiles("bytes", func(i kernel.Range) {
		codes.Store(nearest(high.Load(b, i)).MulScalar(16).Add(nearest(low.Load(b, i))).CastLike(codes), b, i)
	})
})

// DequantizeNF4 stores each element's level times its block's scale.
var DequantizeNF4 = kernel.New("dequantize_nf4", func(k *kernel.Builder) {
	low, high := k.Tensor("low", "blocks", "bytes"), k.Tensor("high", "blocks", "bytes")
	codes, scales := k.Tensor("codes", "blocks", "bytes"), k.Tensor("scales", "blocks")
	b := k.Grid("blocks")
	scale := scales.Load(b).Float()
	k.Tiles("bytes", func(i kernel.Range) {
		code := codes.Load(b, i)
		low.Store(levelOf(k, code, 1).Mul(scale).CastLike(low), b, i)
		high.Store(levelOf(k, code, 16).Mul(scale).CastLike(high), b, i)
	})
})

// levelOf returns the level that four bits of code name, from the lowest on. It chooses among constants, since a table would make each access a gather.
func levelOf(k *kernel.Builder, code kernel.Value, lowest int64) kernel.Value {
	set := func(bit int64) kernel.Value { return code.And(k.Int(lowest * bit)).NeScalar(0) }
	// A GPU multiplies and adds twice as fast as it selects, and the gap between two neighbours is exact in float32.
	odd := k.Where(set(1), k.Number(1).Float(), k.Number(0).Float())
	var levels []kernel.Value
	for n := 0; n < len(NF4Levels); n += 2 {
		levels = append(levels, odd.MulScalar(NF4Levels[n+1]-NF4Levels[n]).AddScalar(NF4Levels[n]))
	}
	for bit := int64(2); len(levels) > 1; bit *= 2 {
		upper := set(bit)
		for n := range len(levels) / 2 {
			levels[n] = k.Where(upper, levels[2*n+1], levels[2*n])
		}
		levels = levels[:len(levels)/2]
	}
	return levels[0]
}
