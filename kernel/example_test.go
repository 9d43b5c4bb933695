package kernel_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

func onCPU(body func(s *tensor.Scope)) {
	if err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error { body(s); return nil }); err != nil {
		log.Fatal(err)
	}
}

func Example() {
	normalize := kernel.New("normalize", func(k *kernel.Builder) {
		y, x := k.Tensor("y", "rows", "cols"), k.Tensor("x", "rows", "cols")
		r := k.Grid("rows")
		total := k.Sum("cols", func(c kernel.Range) kernel.Value { return x.Load(r, c) })
		k.Tiles("cols", func(c kernel.Range) { y.Store(x.Load(r, c).Div(total), r, c) })
	})
	onCPU(func(s *tensor.Scope) {
		x := tensor.FromSlice(s, []float32{1, 3, 2, 2}, 2, 2)
		tensor.Launch(normalize, x, x) // as if x were read first
		fmt.Println(tensor.ToSlice[float32](x), "written:", normalize.Writes(), "version:", x.Version())
	})
	// Output: [0.25 0.75 0.5 0.5] written: [y] version: 1
}

// The log of a sum of exponentials in one pass, with a running maximum and a running sum.
func ExampleBuilder_Var() {
	logSumExp := kernel.New("log_sum_exp", func(k *kernel.Builder) {
		y, x := k.Tensor("y"), k.Tensor("x", "n")
		peak, sum := k.Var(k.Number(-math.MaxFloat32)), k.Var(k.Number(0))
		k.Tiles("n", func(i kernel.Range) {
			v := x.Load(i)
			higher := peak.Get().Maximum(v.TileMax())
			sum.Set(sum.Get().Mul(peak.Get().Sub(higher).Exp()).Add(v.Sub(higher).Exp().TileSum()))
			peak.Set(higher)
		})
		y.Store(peak.Get().Add(sum.Get().Log()))
	})
	onCPU(func(s *tensor.Scope) {
		y := tensor.Empty(s, dtype.Float32)
		tensor.Launch(logSumExp, y, tensor.FromSlice(s, []float32{1000, 1000}))
		fmt.Printf("%.3f\n", tensor.Item[float32](y))
	})
	// Output: 1000.693
}

// A histogram scatters to indices that come from the data. The mask leaves out the negative ones.
func ExampleTensor_AtomicAdd() {
	histogram := kernel.New("histogram", func(k *kernel.Builder) {
		counts, ids := k.Tensor("counts", "bins"), k.Tensor("ids", "n")
		k.Tiles("n", func(i kernel.Range) {
			id := ids.Load(i)
			counts.Masked(id.GeScalar(0)).AtomicAdd(k.Number(1), id)
		})
	})
	onCPU(func(s *tensor.Scope) {
		counts := tensor.Zeros(s, dtype.Int64, 3)
		tensor.Launch(histogram, counts, tensor.FromSlice(s, []int64{2, 0, -1, 2}))
		fmt.Println(tensor.ToSlice[int64](counts))
	})
	// Output: [1 0 2]
}

var scale = kernel.New("scale", func(k *kernel.Builder) {
	x, factor := k.Tensor("x", "n"), k.Scalar("factor")
	k.Tiles("n", func(i kernel.Range) { x.Store(x.Load(i).Mul(factor), i) })
})

func ExampleKernel_With() {
	onCPU(func(s *tensor.Scope) {
		x := tensor.FromSlice(s, []float64{1, 2})
		tensor.Launch(scale.With("factor", 10), x)
		fmt.Println(tensor.ToSlice[float64](x))
	})
	// Output: [10 20]
}

func ExampleKernel_IR() {
	listing, err := scale.IR(dtype.BFloat16)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(listing)
	// Output:
	// kernel "scale"
	//   tensor "x" bfloat16["n"] loaded, stored
	//   u0 float32 = scalar "factor"
	//   tiles v1 over "n" {
	//     v2 float32 = load "x"[v1]
	//     v3 float32 = mul v2, u0
	//     store "x"[v1], v3
	//   }
}

// Every program of this kernel stores to the same element. It should use AtomicAdd.
func Example_race() {
	total := kernel.New("total", func(k *kernel.Builder) {
		sum, x := k.Tensor("sum"), k.Tensor("x", "n")
		sum.Store(sum.Load().Add(x.Load(k.Grid("n"))))
	})
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		tensor.Launch(total, tensor.Zeros(s, dtype.Float32), tensor.Ones(s, dtype.Float32, 4))
		return nil
	}, tensor.Interpret())
	fmt.Println(errors.Is(err, tensor.ErrRace))
	// Output: true
}
