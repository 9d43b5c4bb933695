// What a matrix product does apart from multiplying.

struct BiasArgs {
  Element* c;
  const Element* bias;  // or null
  int64 sizes[3], strides[3];
  double beta;
};

// scale_and_bias sets c to beta·c + bias. If beta is 0, c is not read.
extern "C" __global__ void scale_and_bias(const BiasArgs a) {
  const int64 rows = a.sizes[1], columns = a.sizes[2], count = a.sizes[0] * rows * columns;
  const bool by_rows = a.strides[2] == 1;  // neighbouring threads take neighbouring elements
  for (int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (int64)gridDim.x * blockDim.x) {
    const int64 row = by_rows ? i / columns % rows : i % rows;
    const int64 column = by_rows ? i % columns : i / rows % columns;
    Element* c = a.c + i / (rows * columns) * a.strides[0] + row * a.strides[1] + column * a.strides[2];
    Wide x = a.beta == 0 ? 0 : (Wide)a.beta * widen(*c);
    if (a.bias) x += widen(a.bias[column]);
    store(c, x);
  }
}
