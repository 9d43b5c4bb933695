package dtype_test

import (
	"fmt"

	"github.com/slate/slate/dtype"
)

func Example() {
	d := dtype.BFloat16
	fmt.Println(d, d.Size(), d.IsFloat())
	// Output: bfloat16 2 true
}

func ExamplePromote() {
	fmt.Println(dtype.Promote(dtype.Int64, dtype.Float16), dtype.Promote(dtype.BFloat16, dtype.Float16))
	// Output: float16 float32
}
