// Attention for a few queries against a cache of keys, where a tile would be almost empty.
// A block takes one query. Each thread scores one key, and then sums one column of some values.

constexpr int WARPS = THREADS / 32, GROUPS = THREADS / COLUMNS;

template <typename Combine> __device__ inline Wide across_block(Wide x, Combine combine) {
  __shared__ Wide partial[WARPS];
  x = across_lanes<32>(x, combine);
  __syncthreads();
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = x;
  __syncthreads();
  return across_lanes<WARPS>(partial[threadIdx.x % WARPS], combine);
}

__device__ inline Wide dot(const Element* x, const Element* y, int64 width) {
  constexpr int N = 16 / sizeof(Element);
  struct alignas(16) Vector { Element at[N]; };
  Wide sum = 0;
  int64 d = 0;
  if (((uint64)x | (uint64)y) % 16 == 0) {
#pragma unroll 4
    for (; d + N <= width; d += N) {
      const Vector xs = *(const Vector*)(x + d), ys = *(const Vector*)(y + d);
#pragma unroll
      for (int i = 0; i < N; i++) sum += widen(xs.at[i]) * widen(ys.at[i]);
    }
  }
  for (; d < width; d++) sum += widen(x[d]) * widen(y[d]);
  return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS) decode(const AttentionArgs a) {
  __shared__ Wide weights[THREADS];
  const int64 query = blockIdx.x % a.queries(), head = blockIdx.x / a.queries() % a.heads, batch = blockIdx.x / a.queries() / a.heads;
  const Rows q = a.q.of(batch, head), k = a.k.of(batch, head / a.group), v = a.v.of(batch, head / a.group);
  const int64 seen = a.keys_seen(query), column = (int64)blockIdx.y * COLUMNS + threadIdx.x % COLUMNS;
  Softmax softmax;
  Wide out = 0;
  for (int64 start = 0; start < seen; start += THREADS) {
    const int64 key = start + threadIdx.x;
    Wide score = minus_infinity();
    if (key < seen) score = a.score(dot(q.first + query * q.stride, k.first + key * k.stride, q.width));
    out *= softmax.raise(across_block(score, Max()));
    weights[threadIdx.x] = softmax.weigh(score, a.shrink);
    __syncthreads();
    const int count = column < v.width ? min(seen - start, (int64)THREADS) : 0;
#pragma unroll 16
    for (int i = threadIdx.x / COLUMNS; i < count; i += GROUPS) out += weights[i] * widen(v.first[(start + i) * v.stride + column]);
  }
  const Wide sum = across_block(softmax.sum, Sum());
  weights[threadIdx.x] = out;
  __syncthreads();
  if (threadIdx.x >= COLUMNS) return;
  for (int group = 1; group < GROUPS; group++) out += weights[group * COLUMNS + threadIdx.x];
  a.out.of(batch, head).put(query, column, out / sum);
  if (column == 0) a.log_sum_exp[blockIdx.x] = softmax.top + log(sum / (Wide)a.shrink);
}
