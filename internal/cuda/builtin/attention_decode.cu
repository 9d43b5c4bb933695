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

extern "C" __global__ void __launch_bounds__(THREADS) decode(ARGUMENTS) {
  __shared__ Wide weights[THREADS];
  const Place at(a, 1, false);
  const Scores scores(a, at, at.head);
  const Rows q = at.by_query(a.q, at.head), k = at.by_key(a.k, at.head / a.group), v = at.by_key(a.v, at.head / a.group);
  const int query = at.first;
  const int64 column = (int64)blockIdx.y * COLUMNS + threadIdx.x % COLUMNS;
  const Span keys = scores.keys_in_reach(query, 1);
  Softmax softmax;
  Wide out = 0;
  for (int start = keys.first; start < keys.end; start += THREADS) {
    if (!scores.any_shown(query, 1, start, THREADS)) continue;
    const int key = start + threadIdx.x;
    Wide score = minus_infinity(), slope;
    if (key < keys.end) score = scores.of(query, key, true, dot(q.first + query * q.stride, k.first + key * k.stride, q.width), slope);
    out *= softmax.raise(across_block(score, Max()));
    const Wide weight = softmax.weigh(score, a.shrink);
    weights[threadIdx.x] = scores.dropped(query, key) ? 0 : weight;
    __syncthreads();
    const int count = column < v.width ? min(keys.end - start, THREADS) : 0;
#pragma unroll 16
    for (int i = threadIdx.x / COLUMNS; i < count; i += GROUPS) out += weights[i] * widen(v.first[(start + i) * v.stride + column]);
  }
  const Wide sum = across_block(softmax.sum, Sum());
  weights[threadIdx.x] = out;
  __syncthreads();
  if (threadIdx.x >= COLUMNS) return;
  for (int group = 1; group < GROUPS; group++) out += weights[group * COLUMNS + threadIdx.x];
  at.by_query(a.out, at.head).put(query, column, mean_of(out, sum) * scores.kept());
  if (column == 0) a.log_sum_exp[scores.first_statistic + query] = softmax.top + log(sum / (Wide)a.shrink);
}
