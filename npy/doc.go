// Package npy exchanges tensors with NumPy, through its .npy files.
//
//	x, err := npy.ReadFile(s, "x.npy") // from np.save("x.npy", x)
//	err = npy.WriteFile("y.npy", y)    // for np.load("y.npy")
//
// It reads versions 1 to 3, in C or Fortran order and in either byte order, and always gives a
// contiguous tensor. Types that Slate lacks are widened where no value changes: int8, int16 and
// uint16 to int32, and uint32 to int64. Others are refused by name, and so are objects, so reading
// a file never runs a pickle. NumPy has no bfloat16: convert such a tensor with To before writing it.
//
// Everything streams: beside the tensor itself, it needs a few megabytes. A header is checked
// against the size of its file before anything is allocated. For .npz, unzip it first.
package npy
