// Convolution of any type and size, as a product of two matrices for each group that are never stored.
// PASS is a device.ConvolutionPass. No sum depends on the order in which blocks run.

struct ConvolutionArgs {
  Element *x, *w, *y;
  Wide* partial;  // a copy of the result for each part of the sums, if there are several
  int64 groups, channels, kernels;  // the last two for each group
  int64 image[2], result[2], kernel[2], stride[2], dilation[2], padding[2];
  int64 m, n, k, parts;  // a group's product is m×k by k×n
};

struct Pixel { int64 image, row, column; };

__device__ inline Pixel pixel_at(int64 i, const int64* size) {
  const int64 line = i / size[1], image = line / size[0];
  return {image, line - image * size[0], i - line * size[1]};
}

// unfolded returns what a tap reads of one channel of x, at a position of y.
__device__ inline Wide unfolded(const ConvolutionArgs& a, int64 group, int64 position, int64 tap, int64 channel) {
  const Pixel p = pixel_at(position, a.result);
  const int64 row = p.row * a.stride[0] + tap / a.kernel[1] * a.dilation[0] - a.padding[0];
  const int64 column = p.column * a.stride[1] + tap % a.kernel[1] * a.dilation[1] - a.padding[1];
  if (row < 0 || row >= a.image[0] || column < 0 || column >= a.image[1]) return 0;
  return widen(a.x[(((p.image * a.image[0] + row) * a.image[1] + column) * a.groups + group) * a.channels + channel]);
}

// reached returns the element of y to which a tap takes a position of x.
__device__ inline Wide reached(const ConvolutionArgs& a, int64 group, int64 position, int64 tap, int64 kernel) {
  const Pixel p = pixel_at(position, a.image);
  const int64 down = p.row + a.padding[0] - tap / a.kernel[1] * a.dilation[0], row = down / a.stride[0];
  const int64 across = p.column + a.padding[1] - tap % a.kernel[1] * a.dilation[1], column = across / a.stride[1];
  if (down < 0 || across < 0 || row * a.stride[0] != down || column * a.stride[1] != across) return 0;
  if (row >= a.result[0] || column >= a.result[1]) return 0;
  return widen(a.y[(((p.image * a.result[0] + row) * a.result[1] + column) * a.groups + group) * a.kernels + kernel]);
}

__device__ inline int64 weight_at(const ConvolutionArgs& a, int64 group, int64 kernel, int64 channel, int64 tap) {
  return ((group * a.kernels + kernel) * a.channels + channel) * a.kernel[0] * a.kernel[1] + tap;
}

// Each pass has the elements of its two factors, and the place of each element of its product.
#if PASS == 0
#define RESULT x
__device__ inline Wide left(const ConvolutionArgs& a, int64 g, int64 i, int64 k) { return reached(a, g, i, k / a.kernels, k % a.kernels); }
__device__ inline Wide right(const ConvolutionArgs& a, int64 g, int64 k, int64 j) { return widen(a.w[weight_at(a, g, k % a.kernels, j, k / a.kernels)]); }
__device__ inline int64 place(const ConvolutionArgs& a, int64 g, int64 i, int64 j) { return (i * a.groups + g) * a.n + j; }
#elif PASS == 1
#define RESULT w
__device__ inline Wide left(const ConvolutionArgs& a, int64 g, int64 i, int64 k) { return unfolded(a, g, k, i / a.channels, i % a.channels); }
__device__ inline Wide right(const ConvolutionArgs& a, int64 g, int64 k, int64 j) { return widen(a.y[(k * a.groups + g) * a.n + j]); }
__device__ inline int64 place(const ConvolutionArgs& a, int64 g, int64 i, int64 j) { return weight_at(a, g, j, i % a.channels, i / a.channels); }
#else
#define RESULT y
__device__ inline Wide left(const ConvolutionArgs& a, int64 g, int64 i, int64 k) { return unfolded(a, g, i, k / a.channels, k % a.channels); }
__device__ inline Wide right(const ConvolutionArgs& a, int64 g, int64 k, int64 j) { return widen(a.w[weight_at(a, g, j, k % a.channels, k / a.channels)]); }
__device__ inline int64 place(const ConvolutionArgs& a, int64 g, int64 i, int64 j) { return (i * a.groups + g) * a.n + j; }
#endif

__device__ inline void finish(const ConvolutionArgs& a, int64 part, int64 at, Wide sum) {
  if (a.parts == 1) store(a.RESULT + at, sum);
  else a.partial[part * a.groups * a.m * a.n + at] = sum;
}

// convolve_tiles gives each block, of 16×16 threads, a tile of the product and a part of its sums.
extern "C" __global__ void __launch_bounds__(256) convolve_tiles(const ConvolutionArgs a) {
  const int SIDE = 16, EACH = TILE / SIDE;
  __shared__ Wide lefts[SIDE][TILE + 1], rights[SIDE][TILE];
  const int across = threadIdx.x % SIDE, down = threadIdx.x / SIDE;
  const int64 rows = (a.m + TILE - 1) / TILE, columns = (a.n + TILE - 1) / TILE, length = (a.k + a.parts - 1) / a.parts;
  for (int64 job = blockIdx.x; job < a.parts * a.groups * rows * columns; job += gridDim.x) {
    const int64 j = job % columns * TILE, i = job / columns % rows * TILE;
    const int64 group = job / (columns * rows) % a.groups, part = job / (columns * rows * a.groups);
    const int64 end = min(a.k, (part + 1) * length);
    Wide sums[EACH][EACH] = {};
    for (int64 k = part * length; k < end; k += SIDE) {
#pragma unroll 1
      for (int e = 0; e < TILE; e += SIDE) {
        lefts[across][e + down] = i + e + down < a.m && k + across < end ? left(a, group, i + e + down, k + across) : 0;
        rights[down][e + across] = j + e + across < a.n && k + down < end ? right(a, group, k + down, j + e + across) : 0;
      }
      __syncthreads();
      for (int step = 0; step < SIDE; step++)
        for (int r = 0; r < EACH; r++)
          for (int c = 0; c < EACH; c++) sums[r][c] += lefts[step][r * SIDE + down] * rights[step][c * SIDE + across];
      __syncthreads();
    }
    for (int r = 0; r < EACH; r++)
      for (int c = 0; c < EACH; c++) {
        const int64 row = i + r * SIDE + down, column = j + c * SIDE + across;
        if (row < a.m && column < a.n) finish(a, part, place(a, group, row, column), sums[r][c]);
      }
  }
}

// convolve_elements gives each thread one element and a part of its sum. It is for groups too narrow for a tile.
extern "C" __global__ void convolve_elements(const ConvolutionArgs a) {
  const int64 length = (a.k + a.parts - 1) / a.parts, count = a.parts * a.m * a.groups * a.n;
  for (int64 job = (int64)blockIdx.x * blockDim.x + threadIdx.x; job < count; job += (int64)gridDim.x * blockDim.x) {
    const int64 j = job % a.n, group = job / a.n % a.groups, i = job / (a.n * a.groups) % a.m, part = job / (a.n * a.groups * a.m);
    Wide sum = 0;
#pragma unroll 1
    for (int64 k = part * length; k < min(a.k, (part + 1) * length); k++) sum += left(a, group, i, k) * right(a, group, k, j);
    finish(a, part, place(a, group, i, j), sum);
  }
}

extern "C" __global__ void add_parts(const ConvolutionArgs a) {
  const int64 count = a.groups * a.m * a.n;
  for (int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += (int64)gridDim.x * blockDim.x) {
    Wide sum = 0;
    for (int64 part = 0; part < a.parts; part++) sum += a.partial[part * count + i];
    store(a.RESULT + i, sum);
  }
}
