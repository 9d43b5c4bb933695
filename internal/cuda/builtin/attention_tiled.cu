// Attention over TILE × TILE tiles of scores, forward and backward. A block is a square of
// SIDE × SIDE threads, each with PATCH × PATCH scores and PATCH × STRIP results in registers.
// No sum is atomic but that of a bias's gradient, so the other results repeat exactly.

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

// weigh turns a query's dot products with a tile of keys into weights, and returns the factor by which earlier ones shrink.
__device__ inline Wide weigh(const Scores& scores, Softmax& softmax, Wide (&row)[PATCH], int query, int first_key) {
  Wide highest = minus_infinity(), slope;
  EACH(j, PATCH) {
    const int key = first_key + patch_column(j);
    row[j] = scores.of(query, key, scores.in_reach(query, key), row[j], slope);
    highest = max(highest, row[j]);
  }
  const Wide factor = softmax.raise(across_lanes<SIDE>(highest, Max()));
  EACH(j, PATCH) {
    const Wide weight = softmax.weigh(row[j], scores.a.shrink);
    row[j] = scores.dropped(query, first_key + patch_column(j)) ? 0 : weight;
  }
  return factor;
}

#if !BACKWARD

extern "C" __global__ void __launch_bounds__(THREADS) forward(ARGUMENTS) {
  __shared__ Shared shared;
  const Place at(a, TILE, false);
  const Scores scores(a, at, at.head);
  const Rows q = at.by_query(a.q, at.head), k = at.by_key(a.k, at.head / a.group), v = at.by_key(a.v, at.head / a.group);
  const Span keys = scores.keys_in_reach(at.first, TILE);
  Softmax softmax[PATCH];
  Strip out = {};
  for (int start = keys.first; start < keys.end; start += TILE) {
    if (!scores.any_shown(at.first, TILE, start, TILE)) continue;
    Patch weights;
    dots(weights, shared, q, at.first, k, start);
    EACH(i, PATCH) {
      const Wide factor = weigh(scores, softmax[i], weights[i], at.first + patch_row(i), start);
      EACH(j, STRIP) out[i][j] *= factor;
    }
    add_product(out, shared, weights, v, start);
  }
  EACH(i, PATCH) {
    const Wide sum = across_lanes<SIDE>(softmax[i].sum, Sum());
    const int query = at.first + patch_row(i);
    EACH(j, STRIP) out[i][j] = mean_of(out[i][j], sum) * scores.kept();
    if (query < at.queries && blockIdx.y == 0 && patch_column(0) == 0) {
      a.log_sum_exp[scores.first_statistic + query] = softmax[i].top + log(sum / (Wide)a.shrink);
    }
  }
  put_strip(at.by_query(a.out, at.head), at.first, out);
}

#else

// sum_rows fills statistics, which the other two kernels read. If a log-sum-exp of its tile is
// too coarse, it finds them all from the very scores and gradients that those kernels compute.
extern "C" __global__ void __launch_bounds__(THREADS) sum_rows(ARGUMENTS) {
  __shared__ Shared shared;
  const Place at(a, TILE, false);
  const Scores scores(a, at, at.head);
  const Rows out = at.by_query(a.out, at.head), out_grad = at.by_query(a.out_grad, at.head);
  Statistics found[PATCH];
  bool coarse = false;
  EACH(i, PATCH) {
    const int query = at.first + patch_row(i);
    Wide sum = 0;
    for (int64 column = threadIdx.x % SIDE; column < out.width; column += SIDE) sum += out.at(query, column) * out_grad.at(query, column);
    found[i].shift = query < at.queries ? shift_for(a.log_sum_exp[scores.first_statistic + query]) : 0;
    found[i].log_sum = 0;
    found[i].mean = across_lanes<SIDE>(sum, Sum());
    coarse |= fabs(found[i].shift) > (Wide)a.coarse;
  }
  if (__syncthreads_or(coarse)) {
    const Rows q = at.by_query(a.q, at.head), k = at.by_key(a.k, at.head / a.group), v = at.by_key(a.v, at.head / a.group);
    const Span keys = scores.keys_in_reach(at.first, TILE);
    Softmax softmax[PATCH];
    Wide weighted[PATCH] = {};
    for (int start = keys.first; start < keys.end; start += TILE) {
      if (!scores.any_shown(at.first, TILE, start, TILE)) continue;
      Patch weights, grads;
      dots(weights, shared, q, at.first, k, start);
      dots(grads, shared, out_grad, at.first, v, start);
      EACH(i, PATCH) {
        weighted[i] *= weigh(scores, softmax[i], weights[i], at.first + patch_row(i), start);
        EACH(j, PATCH) weighted[i] += weights[i][j] * rounded_product(grads[i][j], scores.kept());
      }
    }
    EACH(i, PATCH) {
      const Wide sum = across_lanes<SIDE>(softmax[i].sum, Sum());
      found[i].shift = shift_for(softmax[i].top);
      found[i].log_sum = shift_for(log(sum / (Wide)a.shrink));
      found[i].mean = mean_of(across_lanes<SIDE>(weighted[i], Sum()), sum);
    }
  }
  EACH(i, PATCH) {
    const int query = at.first + patch_row(i);
    if (query < at.queries && patch_column(0) == 0) a.statistics[scores.first_statistic + query] = found[i];
  }
}

// differentiate turns one query·key into its weight, and the weight's gradient into that of the dot product.
// It returns the gradient of the score.
__device__ inline Wide differentiate(const Scores& scores, int query, int key, Wide& dot, Wide& grad) {
  if (!scores.in_reach(query, key)) return dot = grad = 0;
  const Statistics of = scores.a.statistics[scores.first_statistic + query];
  Wide slope;
  const Wide weight = exp(scores.of(query, key, true, dot, slope) - of.shift - of.log_sum);
  const Wide kept = scores.dropped(query, key) ? 0 : scores.kept(), of_score = weight * (rounded_product(grad, kept) - of.mean);
  dot = weight * kept, grad = of_score * slope * scores.dot_factor();
  return of_score;
}

extern "C" __global__ void __launch_bounds__(THREADS) backward_queries(ARGUMENTS) {
  __shared__ Shared shared;
  const Place at(a, TILE, false);
  const Scores scores(a, at, at.head);
  const Rows q = at.by_query(a.q, at.head), k = at.by_key(a.k, at.head / a.group), v = at.by_key(a.v, at.head / a.group);
  const Span keys = scores.keys_in_reach(at.first, TILE);
  Strip q_grad = {};
  for (int start = keys.first; start < keys.end; start += TILE) {
    if (!scores.any_shown(at.first, TILE, start, TILE)) continue;
    Patch weights, grads;
    dots(weights, shared, q, at.first, k, start);
    dots(grads, shared, at.by_query(a.out_grad, at.head), at.first, v, start);
    EACH(i, PATCH) EACH(j, PATCH) {
      const int query = at.first + patch_row(i), key = start + patch_column(j);
      const Wide of_score = differentiate(scores, query, key, weights[i][j], grads[i][j]);
      if (blockIdx.y == 0) scores.add_to_bias(query, key, of_score);
    }
    add_product(q_grad, shared, grads, k, start);
  }
  put_strip(at.by_query(a.q_grad, at.head), at.first, q_grad);
}

// backward_keys works on transposed tiles: its rows are keys.
extern "C" __global__ void __launch_bounds__(THREADS) backward_keys(ARGUMENTS) {
  __shared__ Shared shared;
  const Place at(a, TILE, true);
  const Rows k = at.by_key(a.k, at.head), v = at.by_key(a.v, at.head);
  Strip k_grad = {}, v_grad = {};
  for (int head = at.head * a.group; head < (at.head + 1) * a.group; head++) {
    const Scores scores(a, at, head);
    const Rows q = at.by_query(a.q, head), out_grad = at.by_query(a.out_grad, head);
    const Span queries = scores.queries_in_reach(at.first, TILE);
    for (int start = queries.first; start < queries.end; start += TILE) {
      if (!scores.any_shown(start, TILE, at.first, TILE)) continue;
      Patch weights, grads;
      dots(weights, shared, k, at.first, q, start);
      dots(grads, shared, v, at.first, out_grad, start);
      EACH(i, PATCH) EACH(j, PATCH) differentiate(scores, start + patch_column(j), at.first + patch_row(i), weights[i][j], grads[i][j]);
      add_product(v_grad, shared, weights, out_grad, start);
      add_product(k_grad, shared, grads, q, start);
    }
  }
  put_strip(at.by_padded_key(a.k_grad, at.head), at.first, k_grad);
  put_strip(at.by_padded_key(a.v_grad, at.head), at.first, v_grad);
}

#endif
