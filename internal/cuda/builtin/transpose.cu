// Transposition of small or narrow matrices, such as the kernels of a weight.

struct TransposeArgs {
  Element* dst;
  const Element* src;
  int64 count, rows, columns;  // of src
};

// transpose gives each block a matrix, or a share of a large one, whose strided reads its cache then serves.
extern "C" __global__ void transpose(const TransposeArgs a) {
  const unsigned rows = a.rows, columns = a.columns;
  Element* __restrict__ dst = a.dst;
  const Element* __restrict__ src = a.src;
  for (int64 matrix = blockIdx.x; matrix < a.count; matrix += gridDim.x) {
    const int64 first = matrix * a.rows * a.columns;
#pragma unroll 4
    for (unsigned i = blockIdx.y * blockDim.x + threadIdx.x; i < rows * columns; i += gridDim.y * blockDim.x) {
      dst[first + i] = src[first + i % rows * columns + i / rows];
    }
  }
}
