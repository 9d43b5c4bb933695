// Attention over TILE × TILE tiles of scores, forward and backward. A block is a square of
// SIDE × SIDE threads, each with PATCH × PATCH scores and PATCH × STRIP results in registers.
// No sum is atomic, so results repeat exactly.

constexpr int SIDE = 16, THREADS = SIDE * SIDE;
constexpr int PATCH = TILE / SIDE, STRIP = COLUMNS / SIDE;
constexpr int DEPTH = 32;         // how much of a product's inner dimension is staged at once
constexpr int PITCH = TILE + 4;   // spreads a tile's columns over the banks, and keeps them aligned

typedef Wide Patch[PATCH][PATCH];
typedef Wide Strip[PATCH][STRIP];

struct alignas(16) Shared {
  Wide factors[TILE][PITCH];  // a tile of scores, transposed
  union {
    Wide pair[2][DEPTH][PITCH];  // rows of two operands, transposed
    Wide rows[DEPTH][COLUMNS];
  };
};

__device__ inline int patch_row(int i) { return threadIdx.x / SIDE * PATCH + i; }
__device__ inline int patch_column(int j) { return threadIdx.x % SIDE * PATCH + j; }
__device__ inline int strip_column(int j) { return threadIdx.x % SIDE * STRIP + j; }
__device__ inline int64 first_column() { return (int64)blockIdx.y * COLUMNS; }

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// Vector lets neighbours in shared memory be read with one instruction.
template <int N> struct alignas(N * sizeof(Wide) < 16 ? N * sizeof(Wide) : 16) Vector { Wide at[N]; };

template <int N> __device__ inline void add_outer_product(Wide (&sums)[PATCH][N], const Wide* down, const Wide* across) {
  const Vector<PATCH> x = *(const Vector<PATCH>*)down;
  const Vector<N> y = *(const Vector<N>*)across;
  EACH(i, PATCH) EACH(j, N) sums[i][j] += x.at[i] * y.at[j];
}

// dots sets patch to the dot products of x's rows from x_start with y's rows from y_start.
__device__ inline void dots(Patch& patch, Shared& shared, const Rows& x, int64 x_start, const Rows& y, int64 y_start) {
  EACH(i, PATCH) EACH(j, PATCH) patch[i][j] = 0;
  for (int64 start = 0; start < x.width; start += DEPTH) {
    __syncthreads();
    EACH(step, TILE * DEPTH / THREADS) {
      const int row = (step * THREADS + threadIdx.x) / DEPTH, d = threadIdx.x % DEPTH;
      shared.pair[0][d][row] = x.at(x_start + row, start + d);
      shared.pair[1][d][row] = y.at(y_start + row, start + d);
    }
    __syncthreads();
#pragma unroll 8
    for (int d = 0; d < DEPTH; d++) add_outer_product(patch, &shared.pair[0][d][patch_row(0)], &shared.pair[1][d][patch_column(0)]);
  }
}

// add_product adds to strip the product of a tile of factors with y's rows from y_start.
__device__ inline void add_product(Strip& strip, Shared& shared, const Patch& factors, const Rows& y, int64 y_start) {
  __syncthreads();
  EACH(i, PATCH) EACH(j, PATCH) shared.factors[patch_column(j)][patch_row(i)] = factors[i][j];
  for (int start = 0; start < TILE; start += DEPTH) {
    if (start > 0) __syncthreads();
    EACH(step, DEPTH * COLUMNS / THREADS) {
      const int d = (step * THREADS + threadIdx.x) / COLUMNS, column = threadIdx.x % COLUMNS;
      shared.rows[d][column] = y.at(y_start + start + d, first_column() + column);
    }
    __syncthreads();
#pragma unroll 8
    for (int d = 0; d < DEPTH; d++) add_outer_product(strip, &shared.factors[start + d][patch_row(0)], &shared.rows[d][strip_column(0)]);
  }
}

__device__ inline void put_strip(const Rows& to, int64 start, const Strip& strip) {
  EACH(i, PATCH) EACH(j, STRIP) to.put(start + patch_row(i), first_column() + strip_column(j), strip[i][j]);
}

// Place is the tile of rows that a block owns. Blocks are numbered by tile, then batch, then head.
struct Place {
  int64 batch, head, start;

  __device__ Place(int64 heads, int64 rows, bool last_first) {
    const unsigned tiles = (rows + TILE - 1) / TILE, matrices = gridDim.x / tiles;
    const unsigned tile = blockIdx.x / matrices, matrix = blockIdx.x % matrices;
    batch = matrix / (unsigned)heads, head = matrix % (unsigned)heads;
    start = (int64)(last_first ? tiles - 1 - tile : tile) * TILE;
  }
};

// The last queries see the most keys, so their blocks start first.
__device__ inline Place place_of_queries(const AttentionArgs& a) { return Place(a.heads, a.queries(), true); }

__device__ inline int64 first_statistic(const AttentionArgs& a, int64 batch, int64 head) { return (batch * a.heads + head) * a.queries(); }

// weigh turns a query's dot products with a tile of keys into weights, and returns the factor by which earlier ones shrink.
__device__ inline Wide weigh(const AttentionArgs& a, Softmax& softmax, Wide (&scores)[PATCH], int64 query, int64 first_key) {
  const int64 seen = a.keys_seen(query);
  Wide highest = minus_infinity();
  EACH(j, PATCH) {
    scores[j] = first_key + patch_column(j) < seen ? a.score(scores[j]) : minus_infinity();
    highest = max(highest, scores[j]);
  }
  const Wide factor = softmax.raise(across_lanes<SIDE>(highest, Max()));
  EACH(j, PATCH) scores[j] = softmax.weigh(scores[j], a.shrink);
  return factor;
}

#if !BACKWARD

extern "C" __global__ void __launch_bounds__(THREADS) forward(const AttentionArgs a) {
  __shared__ Shared shared;
  const Place at = place_of_queries(a);
  const Rows q = a.q.of(at.batch, at.head), k = a.k.of(at.batch, at.head / a.group), v = a.v.of(at.batch, at.head / a.group);
  Softmax softmax[PATCH];
  Strip out = {};
  for (int64 start = 0; start < a.keys_seen(at.start + TILE - 1); start += TILE) {
    Patch scores;
    dots(scores, shared, q, at.start, k, start);
    EACH(i, PATCH) {
      const Wide factor = weigh(a, softmax[i], scores[i], at.start + patch_row(i), start);
      EACH(j, STRIP) out[i][j] *= factor;
    }
    add_product(out, shared, scores, v, start);
  }
  EACH(i, PATCH) {
    const Wide sum = across_lanes<SIDE>(softmax[i].sum, Sum());
    const int64 query = at.start + patch_row(i);
    EACH(j, STRIP) out[i][j] /= sum;
    if (query < a.queries() && blockIdx.y == 0 && patch_column(0) == 0) {
      a.log_sum_exp[first_statistic(a, at.batch, at.head) + query] = softmax[i].top + log(sum / (Wide)a.shrink);
    }
  }
  put_strip(a.out.of(at.batch, at.head), at.start, out);
}

#else

// sum_rows fills statistics, which the other two kernels read. If a log-sum-exp of its tile is
// too coarse, it finds them all from the very scores and gradients that those kernels compute.
extern "C" __global__ void __launch_bounds__(THREADS) sum_rows(const AttentionArgs a) {
  __shared__ Shared shared;
  const Place at = place_of_queries(a);
  const Rows out = a.out.of(at.batch, at.head), out_grad = a.out_grad.of(at.batch, at.head);
  const int64 first = first_statistic(a, at.batch, at.head);
  Statistics found[PATCH];
  bool coarse = false;
  EACH(i, PATCH) {
    const int64 query = at.start + patch_row(i);
    Wide sum = 0;
    for (int64 column = threadIdx.x % SIDE; column < out.width; column += SIDE) sum += out.at(query, column) * out_grad.at(query, column);
    found[i].shift = query < a.queries() ? a.log_sum_exp[first + query] : 0;
    found[i].log_sum = 0;
    found[i].mean = across_lanes<SIDE>(sum, Sum());
    coarse |= fabs(found[i].shift) > (Wide)a.coarse;
  }
  if (__syncthreads_or(coarse)) {
    const Rows q = a.q.of(at.batch, at.head), k = a.k.of(at.batch, at.head / a.group), v = a.v.of(at.batch, at.head / a.group);
    Softmax softmax[PATCH];
    Wide weighted[PATCH] = {};
    for (int64 start = 0; start < a.keys_seen(at.start + TILE - 1); start += TILE) {
      Patch weights, grads;
      dots(weights, shared, q, at.start, k, start);
      dots(grads, shared, out_grad, at.start, v, start);
      EACH(i, PATCH) {
        weighted[i] *= weigh(a, softmax[i], weights[i], at.start + patch_row(i), start);
        EACH(j, PATCH) weighted[i] += weights[i][j] * grads[i][j];
      }
    }
    EACH(i, PATCH) {
      const Wide sum = across_lanes<SIDE>(softmax[i].sum, Sum());
      found[i].shift = softmax[i].top;
      found[i].log_sum = log(sum / (Wide)a.shrink);
      found[i].mean = across_lanes<SIDE>(weighted[i], Sum()) / sum;
    }
  }
  EACH(i, PATCH) {
    const int64 query = at.start + patch_row(i);
    if (query < a.queries() && patch_column(0) == 0) a.statistics[first + query] = found[i];
  }
}

// differentiate turns one query·key into its weight, and the weight's gradient into that of the dot product.
__device__ inline void differentiate(const AttentionArgs& a, int64 statistics, int64 query, int64 key, Wide& dot, Wide& grad) {
  if (query < a.queries() && key < a.keys_seen(query)) {
    const Statistics of = a.statistics[statistics + query];
    dot = exp(a.score(dot) - of.shift - of.log_sum);
    grad = dot * (grad - of.mean) * (Wide)a.scale;
  } else {
    dot = grad = 0;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) backward_queries(const AttentionArgs a) {
  __shared__ Shared shared;
  const Place at = place_of_queries(a);
  const Rows q = a.q.of(at.batch, at.head), k = a.k.of(at.batch, at.head / a.group), v = a.v.of(at.batch, at.head / a.group);
  const int64 statistics = first_statistic(a, at.batch, at.head);
  Strip q_grad = {};
  for (int64 start = 0; start < a.keys_seen(at.start + TILE - 1); start += TILE) {
    Patch weights, grads;
    dots(weights, shared, q, at.start, k, start);
    dots(grads, shared, a.out_grad.of(at.batch, at.head), at.start, v, start);
    EACH(i, PATCH) EACH(j, PATCH) differentiate(a, statistics, at.start + patch_row(i), start + patch_column(j), weights[i][j], grads[i][j]);
    add_product(q_grad, shared, grads, k, start);
  }
  put_strip(a.q_grad.of(at.batch, at.head), at.start, q_grad);
}

// backward_keys works on transposed tiles: its rows are keys.
extern "C" __global__ void __launch_bounds__(THREADS) backward_keys(const AttentionArgs a) {
  __shared__ Shared shared;
  const Place at(a.heads / a.group, a.keys(), false);
  const Rows k = a.k.of(at.batch, at.head), v = a.v.of(at.batch, at.head);
  Strip k_grad = {}, v_grad = {};
  for (int64 head = at.head * a.group; head < (at.head + 1) * a.group; head++) {
    const Rows q = a.q.of(at.batch, head), out_grad = a.out_grad.of(at.batch, head);
    const int64 statistics = first_statistic(a, at.batch, head);
    for (int64 start = max(at.start - a.lead, 0ll); start < a.queries(); start += TILE) {
      Patch weights, grads;
      dots(weights, shared, k, at.start, q, start);
      dots(grads, shared, v, at.start, out_grad, start);
      EACH(i, PATCH) EACH(j, PATCH) differentiate(a, statistics, start + patch_column(j), at.start + patch_row(i), weights[i][j], grads[i][j]);
      add_product(v_grad, shared, weights, out_grad, start);
      add_product(k_grad, shared, grads, q, start);
    }
  }
  put_strip(a.k_grad.of(at.batch, at.head), at.start, k_grad);
  put_strip(a.v_grad.of(at.batch, at.head), at.start, v_grad);
}

#endif
