package cuda

import (
	"math"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cublas"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/files"
)

func TestMatMulKeepsTheContract(t *testing.T) { devicetest.MatMul(t, firstGPU(t)) }

func TestMatMulTakesAnyBatchAndAlignment(t *testing.T) {
	d := firstGPU(t)
	cases := []devicetest.Product{{In: dtype.Float32, Out: dtype.Float32, Batch: cublas.MaxBatch + 2, M: 2, N: 3, K: 2, Alpha: 1}}
	for _, gap := range []int{0, 1, 2, 4} {
		for _, out := range []dtype.DType{dtype.BFloat16, dtype.Float32} {
			cases = append(cases, devicetest.Product{In: dtype.BFloat16, Out: out, Batch: 2, M: 128, N: 192, K: 256, Gap: gap, Alpha: 1, Beta: 1, Bias: true})
		}
	}
	for _, p := range cases {
		t.Run(p.String(), func(t *testing.T) { p.Check(t, d) })
	}
}

// Timing runs a product many times, which must leave no trace in a result that accumulates.
func TestTunedProductsEqualRecalledOnesAndDoubles(t *testing.T) {
	t.Setenv(files.CacheVariable, t.TempDir())
	shared := firstGPU(t)
	for _, beta := range []float64{0, 1} {
		p := devicetest.Product{In: dtype.Float32, Out: dtype.Float32, Batch: 1, M: 1024, N: 1024, K: 2048, Alpha: 1, Beta: beta}
		tuned, recalled := p.Run(t, restarted(shared)), p.Run(t, restarted(shared))
		p.In, p.Out = dtype.Float64, dtype.Float64
		for i, want := range p.Run(t, shared) {
			// TF32 would be wrong by about 1e-2.
			if tuned[i] != recalled[i] || !(math.Abs(tuned[i]-want) < 5e-4) {
				t.Fatalf("beta %v: element %d is %v when tuned and %v when recalled, want %v", beta, i, tuned[i], recalled[i], want)
			}
		}
	}
}

func TestMatMulCodesKeepsTheContract(t *testing.T) { devicetest.MatMulCodes(t, firstGPU(t)) }
