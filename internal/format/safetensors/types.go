package safetensors

import "github.com/slate/slate/dtype"

var storedNames = map[dtype.DType]string{
	dtype.Float64:  "F64",
	dtype.Float32:  "F32",
	dtype.BFloat16: "BF16",
	dtype.Float16:  "F16",
	dtype.Int64:    "I64",
	dtype.Int32:    "I32",
	dtype.Uint8:    "U8",
	dtype.Bool:     "BOOL",
}

// foreignBits has the widths of the format's types that Slate lacks.
var foreignBits = map[string]int64{
	"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6,
	"I8": 8, "F8_E5M2": 8, "F8_E4M3": 8, "F8_E8M0": 8,
	"I16": 16, "U16": 16, "U32": 32, "U64": 64, "C64": 64,
}

// typeNamed returns Slate's type, if it has one, and the bits in an element, if they are known.
func typeNamed(stored string) (dtype.DType, int64) {
	for d, name := range storedNames {
		if name == stored {
			return d, 8 * int64(d.Size())
		}
	}
	return 0, foreignBits[stored]
}
