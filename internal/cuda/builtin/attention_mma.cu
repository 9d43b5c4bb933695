// Attention of a half type on the tensor cores. A block owns TILE rows, queries or keys, and each warp 16 of them.
// The other side passes through shared memory STEP rows at a time, the next step arriving during this one.
// Heads are padded with zeros to WIDTH. No sum is atomic but that of a bias's gradient.

constexpr int THREADS = TILE / 16 * 32;
constexpr int CHUNK = 8;              // the elements in 16 bytes
constexpr int PITCH = WIDTH + CHUNK;  // spreads the rows of a piece over the banks
constexpr float LOG2E = 1.4426950408889634f, LOWEST = -3.4028234663852886e38f;

// Strip is a warp's 16 rows of N sums. Element [j][e] is in row strip_row(e) and column strip_column(j, e).
template <int N> using Strip = float[N / 8][4];

struct alignas(16) Chunk { Element at[CHUNK]; };

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warp_row() { return threadIdx.x / 32 * 16; }
__device__ inline int strip_row(int e) { return warp_row() + lane() / 4 + e / 2 * 8; }
__device__ inline int strip_column(int j, int e) { return j * 8 + lane() % 4 * 2 + e % 2; }

// Shared memory holds the block's own operands, then two steps of two operands each, and then two steps of statistics.
constexpr int OWNED = BACKWARD ? 2 : 1;
__device__ inline Element* owned(int operand) { return shared_elements + operand * TILE * PITCH; }
__device__ inline Element* passing(int stage, int operand) { return owned(OWNED) + (stage * 2 + operand) * STEP * PITCH; }

// start_rows begins to copy rows to shared memory. A thread keeps to its columns, so that its addresses only step down.
template <int ROWS> __device__ inline void start_rows(Element* to, const Rows& from, int first) {
  constexpr int ACROSS = WIDTH % 64 == 0 ? 8 : 4, DOWN = THREADS / ACROSS;
  static_assert(ROWS % DOWN == 0);
  const int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * CHUNK;
  const int rows = (int)from.count - first - row, columns = (int)from.width - column;
  const Element* source = from.first + (first + row) * from.stride + column;
  to += row * PITCH + column;
  EACH(i, ROWS / DOWN) {
    EACH(j, WIDTH / CHUNK / ACROSS) {
      start_copy(to + i * DOWN * PITCH + j * ACROSS * CHUNK, source + j * ACROSS * CHUNK, (i * DOWN < rows) & (j * ACROSS * CHUNK < columns));
    }
    source += DOWN * from.stride;
  }
}

// each_step calls work(first, stage) for the steps of span that are shown, once what start(first, stage) asked for has arrived.
template <typename Shown, typename Start, typename Work> __device__ inline void each_step(Span span, Shown shown, Start start, Work work) {
  const auto start_from = [&](int first) {
    while (first < span.end && !shown(first)) first += STEP;
    return first;
  };
  int first = start_from(span.first);
  if (first < span.end) start(first, 0);
#pragma unroll 1
  for (int stage = 0;; stage ^= 1) {
    finish_copies();
    __syncthreads();
    if (first >= span.end) return;
    const int next = start_from(first + STEP);
    if (next < span.end) start(next, stage ^ 1);
    work(first, stage);
    first = next;
  }
}

// each_step_of_keys passes keys and values by a tile of queries. A warp skips those that are out of its reach.
template <typename Work> __device__ inline void each_step_of_keys(const Scores& scores, const Place& at, Work work) {
  const AttentionArgs& a = scores.a;
  const Rows k = at.by_key(a.k, at.head / a.group), v = at.by_key(a.v, at.head / a.group);
  const Span of_warp = scores.keys_in_reach(at.first + warp_row(), 16);
  each_step(
      scores.keys_in_reach(at.first, TILE), [&](int key) { return scores.any_shown(at.first, TILE, key, STEP); },
      [&](int key, int stage) { start_rows<STEP>(passing(stage, 0), k, key), start_rows<STEP>(passing(stage, 1), v, key); },
      [&](int key, int stage) {
        if (key < of_warp.end && key + STEP > of_warp.first) work(key, stage);
      });
}

// each_score calls visit(j, e, query, key, reached) for the warp's scores of a step. Most steps need no test of reach.
template <bool ROWS_ARE_KEYS, typename Visit> __device__ inline void each_score(const Scores& scores, int first_row, int first_column, Visit visit) {
  const auto all = [&](const Span* reach) {
    EACH(j, STEP / 8) EACH(e, 4) {
      const int row = first_row + strip_row(e), column = first_column + strip_column(j, e);
      const bool reached = !reach || (j * 8 + e % 2 >= reach[e / 2].first) & (j * 8 + e % 2 < reach[e / 2].end);
      visit(j, e, ROWS_ARE_KEYS ? column : row, ROWS_ARE_KEYS ? row : column, reached);
    }
  };
  const Span rows = {first_row + warp_row(), first_row + warp_row() + 16}, columns = {first_column, first_column + STEP};
  if (ROWS_ARE_KEYS ? scores.all_in_reach(columns, rows) : scores.all_in_reach(rows, columns)) return all(nullptr);
  Span reach[2];  // of the thread's two rows, from its first column
  EACH(r, 2) {
    const int row = first_row + strip_row(2 * r), origin = first_column + strip_column(0, 0);
    reach[r] = ROWS_ARE_KEYS ? scores.queries_in_reach(row, 1) : scores.keys_in_reach(row, 1);
    reach[r].first -= origin, reach[r].end -= origin;
  }
  all(reach);
}

// dots sets strip to the dot products of the warp's rows of x with those of y.
__device__ inline void dots(Strip<STEP>& strip, const Element* x, const Element* y) {
  x += (warp_row() + lane() % 16) * PITCH + lane() / 16 * 8;
  y += (lane() / 16 * 8 + lane() % 8) * PITCH + lane() / 8 % 2 * 8;
  EACH(j, STEP / 8) EACH(e, 4) strip[j][e] = 0;
  EACH(d, WIDTH / 16) {
    unsigned xs[4], ys[4];
    load_pieces(xs, x + d * 16);
    EACH(j, STEP / 16) {
      load_pieces(ys, y + j * 16 * PITCH + d * 16);
      multiply_add(strip[2 * j], xs, ys[0], ys[1]);
      multiply_add(strip[2 * j + 1], xs, ys[2], ys[3]);
    }
  }
}

// add_product adds factors·y to strip, for the first N columns of y.
template <int N> __device__ inline void add_product(Strip<N>& strip, const Strip<STEP>& factors, const Element* y) {
  y += lane() % 16 * PITCH + lane() / 16 * 8;
  EACH(i, STEP / 16) {
    unsigned xs[4], ys[4];
    EACH(piece, 4) xs[piece] = narrow_pair(factors[2 * i + piece / 2][piece % 2 * 2], factors[2 * i + piece / 2][piece % 2 * 2 + 1]);
    EACH(j, N / 16) {
      load_transposed_pieces(ys, y + i * 16 * PITCH + j * 16);
      multiply_add(strip[2 * j], xs, ys[0], ys[1]);
      multiply_add(strip[2 * j + 1], xs, ys[2], ys[3]);
    }
  }
}

// put_strip stores strip times a factor for each of the thread's two rows. It goes by way of the warp's rows of spare, to store whole chunks.
template <int N>
__device__ inline void put_strip(const Rows& to, int first_row, int first_column, const Strip<N>& strip, float upper, float lower, Element* spare) {
  __syncwarp();
  EACH(j, N / 8) {
    *(unsigned*)(spare + strip_row(0) * PITCH + strip_column(j, 0)) = narrow_pair(strip[j][0] * upper, strip[j][1] * upper);
    *(unsigned*)(spare + strip_row(2) * PITCH + strip_column(j, 0)) = narrow_pair(strip[j][2] * lower, strip[j][3] * lower);
  }
  __syncwarp();
  constexpr int ACROSS = N / CHUNK;
  EACH(i, 16 * ACROSS / 32) {
    const int row = warp_row() + (i * 32 + lane()) / ACROSS, column = (i * 32 + lane()) % ACROSS * CHUNK;
    if (first_row + row < to.count && first_column + column < to.width) {
      *(Chunk*)(to.first + (first_row + row) * to.stride + first_column + column) = *(const Chunk*)(spare + row * PITCH + column);
    }
  }
}

// RunningSoftmax is the state of a softmax for each of a thread's two queries. A top that starts finite gives a score of -∞ the weight 0.
struct RunningSoftmax {
  float top[2] = {LOWEST, LOWEST}, sum[2] = {0, 0};
  float earlier[2];  // the factor by which the last step shrank the weights before it
  float log_shrink;  // a float16 would lose small weights, and its sums cannot overflow

  __device__ RunningSoftmax(const AttentionArgs& a) : log_shrink(IS_BFLOAT16 ? ilogbf(a.shrink) : 0) {}

  // weigh turns the dot products of a step into weights.
  __device__ void weigh(const Scores& scores, Strip<STEP>& strip, int first_query, int first_key) {
    float highest[2] = {top[0], top[1]}, slope;
    each_score<false>(scores, first_query, first_key, [&](int j, int e, int query, int key, bool reached) {
      strip[j][e] = scores.of(query, key, reached, strip[j][e], slope);
    });
    EACH(j, STEP / 8) EACH(e, 4) highest[e / 2] = max(highest[e / 2], strip[j][e]);
    EACH(r, 2) {
      highest[r] = across_lanes<4>(highest[r], Max());
      earlier[r] = quick_exp2((top[r] - highest[r]) * LOG2E);
      top[r] = highest[r], sum[r] *= earlier[r];
    }
    EACH(j, STEP / 8) EACH(e, 4) {
      const float weight = quick_exp2((strip[j][e] - top[e / 2]) * LOG2E + log_shrink);
      sum[e / 2] += weight;
      strip[j][e] = scores.dropped(first_query + strip_row(e), first_key + strip_column(j, e)) ? 0 : weight;
    }
  }
  __device__ void finish() { EACH(r, 2) sum[r] = across_lanes<4>(sum[r], Sum()); }
  __device__ float log2_sum(int r) const { return log2f(sum[r]) - log_shrink; }
};

__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

#if !BACKWARD

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) forward(ARGUMENTS) {
  await_earlier_kernels();
  const Place at(a, TILE, false);
  const Scores scores(a, at, at.head);
  start_rows<TILE>(owned(0), at.by_query(a.q, at.head), at.first);
  RunningSoftmax softmax(a);
  Strip<WIDTH> out = {};
  each_step_of_keys(scores, at, [&](int key, int stage) {
    Strip<STEP> weights;
    dots(weights, owned(0), passing(stage, 0));
    softmax.weigh(scores, weights, at.first, key);
    EACH(j, WIDTH / 8) EACH(e, 4) out[j][e] *= softmax.earlier[e / 2];
    add_product<WIDTH>(out, weights, passing(stage, 1));
  });
  softmax.finish();
  EACH(r, 2) {
    const int query = at.first + strip_row(2 * r);
    if (query < at.queries && lane() % 4 == 0) a.log_sum_exp[scores.first_statistic + query] = softmax.top[r] + softmax.log2_sum(r) / LOG2E;
  }
  put_strip<WIDTH>(at.by_query(a.out, at.head), at.first, 0, out, mean_of(scores.kept(), softmax.sum[0]), mean_of(scores.kept(), softmax.sum[1]), owned(0));
}

#else

// Here the log_sum of Statistics is to the base 2.

// differentiate turns one query·key into its weight after dropout, and the gradient of that into the dot product's.
// Both lack a factor that is the same for all. It returns the gradient of the score.
__device__ inline float differentiate(const Scores& scores, const Statistics& of, int query, int key, bool reached, float& dot, float& grad) {
  float slope;
  const float weight = quick_exp2((scores.of(query, key, reached, dot, slope) - of.shift) * LOG2E - of.log_sum);
  const bool dropped = scores.dropped(query, key);
  const float of_score = weight * ((dropped ? 0 : DROPPED ? rounded_product(grad, scores.kept()) : grad) - of.mean);
  dot = dropped ? 0 : weight, grad = of_score * slope;
  return of_score;
}

// read_statistics returns those of a query from what the forward left. The four lanes that hold its row call it together.
__device__ inline Statistics read_statistics(const Scores& scores, const Place& at, int query) {
  const AttentionArgs& a = scores.a;
  const Rows out = at.by_query(a.out, at.head), out_grad = at.by_query(a.out_grad, at.head);
  float sum = 0;
  EACH(i, WIDTH / CHUNK / 4) {
    const int column = (i * 4 + lane() % 4) * CHUNK;
    if (query < at.queries && column < out.width) {
      const Chunk x = *(const Chunk*)(out.first + query * out.stride + column), y = *(const Chunk*)(out_grad.first + query * out_grad.stride + column);
      EACH(d, CHUNK) sum += widen(x.at[d]) * widen(y.at[d]);
    }
  }
  return {query < at.queries ? shift_for(a.log_sum_exp[scores.first_statistic + query]) : 0, 0, across_lanes<4>(sum, Sum())};
}

// measure finds the statistics of the thread's queries from the very scores and gradients that the backward computes.
__device__ inline void measure(const Scores& scores, const Place& at, Statistics (&found)[2]) {
  RunningSoftmax softmax(scores.a);
  float weighted[2] = {};
  each_step_of_keys(scores, at, [&](int key, int stage) {
    Strip<STEP> weights, grads;
    dots(weights, owned(0), passing(stage, 0));
    softmax.weigh(scores, weights, at.first, key);
    dots(grads, owned(1), passing(stage, 1));
    EACH(r, 2) weighted[r] *= softmax.earlier[r];
    EACH(j, STEP / 8) EACH(e, 4) weighted[e / 2] += weights[j][e] * rounded_product(grads[j][e], scores.kept());
  });
  softmax.finish();
  EACH(r, 2) found[r] = {softmax.top[r], shift_for(softmax.log2_sum(r)), mean_of(across_lanes<4>(weighted[r], Sum()), softmax.sum[r])};
}

// backward_queries also fills statistics, for backward_keys.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) backward_queries(ARGUMENTS) {
  await_earlier_kernels();
  const Place at(a, TILE, false);
  const Scores scores(a, at, at.head);
  start_rows<TILE>(owned(0), at.by_query(a.q, at.head), at.first);
  start_rows<TILE>(owned(1), at.by_query(a.out_grad, at.head), at.first);
  Statistics found[2];
  EACH(r, 2) found[r] = read_statistics(scores, at, at.first + strip_row(2 * r));
  if (__syncthreads_or(max(fabs(found[0].shift), fabs(found[1].shift)) > (float)a.coarse)) measure(scores, at, found);
  EACH(r, 2) {
    const int query = at.first + strip_row(2 * r);
    if (query < at.queries && lane() % 4 == 0) a.statistics[scores.first_statistic + query] = found[r];
  }
  Strip<WIDTH> q_grad = {};
  each_step_of_keys(scores, at, [&](int first_key, int stage) {
    Strip<STEP> weights, grads;
    dots(weights, owned(0), passing(stage, 0));
    dots(grads, owned(1), passing(stage, 1));
    each_score<false>(scores, at.first, first_key, [&](int j, int e, int query, int key, bool reached) {
      scores.add_to_bias(query, key, differentiate(scores, found[e / 2], query, key, reached, weights[j][e], grads[j][e]));
    });
    add_product<WIDTH>(q_grad, grads, passing(stage, 0));
  });
  put_strip<WIDTH>(at.by_query(a.q_grad, at.head), at.first, 0, q_grad, scores.dot_factor(), scores.dot_factor(), owned(0));
}

// StatisticsPair is those of the two neighbouring queries whose scores a thread holds.
struct alignas(8) StatisticsPair { Statistics at[2]; };

__device__ inline StatisticsPair* passing_statistics(int stage) { return (StatisticsPair*)passing(2, 0) + stage * STEP / 2; }

__device__ inline void start_statistics(int stage, const Scores& scores, int query) {
  constexpr int FLOATS = sizeof(Statistics) / sizeof(float);
  const float* from = (const float*)(scores.a.statistics + scores.first_statistic + query);
  for (int i = threadIdx.x; i < STEP * FLOATS; i += THREADS) {
    start_copy((float*)passing_statistics(stage) + i, from + i, query + i / FLOATS < scores.queries);
  }
}

// backward_keys works on transposed tiles: its rows are keys.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) backward_keys(ARGUMENTS) {
  await_earlier_kernels();
  const Place at(a, TILE, true);
  const int first_column = COLUMNS < WIDTH ? blockIdx.y * COLUMNS : 0;
  start_rows<TILE>(owned(0), at.by_key(a.k, at.head), at.first);
  start_rows<TILE>(owned(1), at.by_key(a.v, at.head), at.first);
  Strip<COLUMNS> k_grad = {}, v_grad = {};
#pragma unroll 1
  for (int head = at.head * a.group; head < (at.head + 1) * a.group; head++) {
    const Scores scores(a, at, head);
    const Rows q = at.by_query(a.q, head), out_grad = at.by_query(a.out_grad, head);
    const Span of_warp = scores.queries_in_reach(at.first + warp_row(), 16);
    each_step(
        scores.queries_in_reach(at.first, TILE), [&](int query) { return scores.any_shown(query, STEP, at.first, TILE); },
        [&](int query, int stage) {
          start_rows<STEP>(passing(stage, 0), q, query), start_rows<STEP>(passing(stage, 1), out_grad, query);
          start_statistics(stage, scores, query);
        },
        [&](int first_query, int stage) {
          if (first_query >= of_warp.end || first_query + STEP <= of_warp.first) return;
          Strip<STEP> weights, grads;
          dots(weights, owned(0), passing(stage, 0));
          dots(grads, owned(1), passing(stage, 1));
          each_score<true>(scores, at.first, first_query, [&](int j, int e, int query, int key, bool reached) {
            const StatisticsPair of = passing_statistics(stage)[strip_column(j, 0) / 2];
            differentiate(scores, of.at[e % 2], query, key, reached, weights[j][e], grads[j][e]);
          });
          add_product<COLUMNS>(v_grad, weights, passing(stage, 1) + first_column);
          add_product<COLUMNS>(k_grad, grads, passing(stage, 0) + first_column);
        });
  }
  const Scores any(a, at, at.head);
  put_strip<COLUMNS>(at.by_padded_key(a.k_grad, at.head), at.first, first_column, k_grad, any.dot_factor(), any.dot_factor(), owned(0));
  put_strip<COLUMNS>(at.by_padded_key(a.v_grad, at.head), at.first, first_column, v_grad, any.kept(), any.kept(), owned(1));
}

#endif
