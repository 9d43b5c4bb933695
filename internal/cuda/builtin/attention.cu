// What the attention kernels share. None of them stores more than a tile of scores.
//
// A block writes COLUMNS columns of its result, and blockIdx.y says which: heads that are
// wider than that take several blocks, so that no width is too much for shared memory.
//
// CAPPED, MASKED, BIASED and DROPPED say which options a module is compiled for, and BIAS names the bias's type.

#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

// Rows is a matrix whose rows are packed.
struct Rows {
  Element* first;
  int64 stride, count, width;

  __device__ Wide at(int64 row, int64 column) const {
    return row < count && column < width ? widen(first[row * stride + column]) : 0;
  }
  __device__ void put(int64 row, int64 column, Wide x) const {
    if (row < count && column < width) store(first + row * stride + column, x);
  }
};

// Heads is a [batch, heads, count, width] view.
struct Heads {
  Rows rows;
  int64 batch_stride, head_stride;

  __device__ Rows of(int64 batch, int64 head, int64 start, int64 count) const {
    return {rows.first + batch * batch_stride + head * head_stride + start * rows.stride, rows.stride, count, rows.width};
  }
};

// OverScores is a [batch, heads, queries, keys] view.
template <typename T> struct OverScores {
  T* first;
  int64 strides[4];

  // of returns the part for one head of a sequence.
  __device__ T* of(int64 batch, int64 head, int64 start) const {
    return first + batch * strides[0] + head * strides[1] + start * (strides[2] + strides[3]);
  }
};

// Statistics is what the backward needs of a query. The weight of a score is exp(score - shift - log_sum).
struct Statistics {
  Wide shift, log_sum;
  Wide mean;  // the weighted mean of the gradients of the weights
};

// rounded_product is never fused into a later subtraction, so a score less itself is 0 however large it is.
__device__ inline float rounded_product(float x, float y) { return __fmul_rn(x, y); }
__device__ inline double rounded_product(double x, double y) { return __dmul_rn(x, y); }

// Listed is a sequence with a length of its own.
struct Listed {
  int place;       // its first position if it is packed, and else its row of the batch
  int keys;
  int first_tile;  // if it is packed, the tiles of the sequences that are listed before it
};

struct AttentionArgs {
  Heads q, k, v, out, out_grad, q_grad, k_grad, v_grad;
  OverScores<const uint8> mask;
  OverScores<const BIAS> bias;
  OverScores<Wide> bias_grad;
  Wide* log_sum_exp;
  Statistics* statistics;
  double scale, cap;  // a score is scale·dot, or cap·tanh(scale·dot)
  double coarse;      // device.CoarseLogSumExp
  double shrink;      // a power of 2 on every weight, so that a weighted sum overflows only if the mean does
  double kept;        // dropout's factor
  uint64 stream;      // the state of SplitMix64 for the first weight
  uint64 last_dropped;
  int heads;
  int group;              // the heads of q that share one of k and v
  int nearest, farthest;  // query i sees the keys from i + nearest to i + farthest
  int packed, listed;     // with none listed, each row of the batch is a whole sequence
  Listed list[MAX_LISTED];
};

// A kernel indexes its list at run time, and without this would first copy it, as it must on Pascal.
#if __CUDA_ARCH__ >= 700
#define ARGUMENTS const __grid_constant__ AttentionArgs a
#else
#define ARGUMENTS const AttentionArgs a
#endif

__device__ inline Wide minus_infinity() { return __uint_as_float(0xff800000); }

// Place is the tile of one head of one sequence that a block owns. Positions count from the start of the sequence.
struct Place {
  int batch, head, start;
  int queries, keys;
  int padded_keys;  // with those past its length
  int first;        // of the tile

  // Blocks are numbered so that those with the most to do start first: the last queries see the most keys.
  __device__ Place(const AttentionArgs& a, int side, bool of_keys) {
    const unsigned heads = of_keys ? a.heads / a.group : a.heads, slot = blockIdx.x / heads;
    head = blockIdx.x % heads, start = 0;
    queries = a.q.rows.count, keys = padded_keys = a.k.rows.count;
    int tile;
    if (a.packed) {
      int found = 0;
      for (int gap = MAX_LISTED / 2; gap > 0; gap /= 2) {
        if (found + gap < a.listed && a.list[found + gap].first_tile <= (int)slot) found += gap;
      }
      batch = 0, start = a.list[found].place, tile = slot - a.list[found].first_tile;
      queries = keys = padded_keys = a.list[found].keys;
    } else {
      const unsigned rows = gridDim.x / heads / (((of_keys ? keys : queries) + side - 1) / side);
      batch = slot % rows, tile = slot / rows;
      if (a.listed) keys = a.list[batch].keys, batch = a.list[batch].place;
    }
    first = (of_keys ? tile : (queries - 1) / side - tile) * side;
  }

  __device__ Rows by_query(const Heads& x, int head) const { return x.of(batch, head, start, queries); }
  __device__ Rows by_key(const Heads& x, int head) const { return x.of(batch, head, start, keys); }
  __device__ Rows by_padded_key(const Heads& x, int head) const { return x.of(batch, head, start, padded_keys); }
};

// Span is consecutive queries or keys.
struct Span {
  int first, end;
};

// Scores gives the scores of one query head of one sequence.
struct Scores {
  static constexpr uint64 GOLDEN = 0x9e3779b97f4a7c15;

  const AttentionArgs& a;
  int queries, keys;
  int64 first_statistic;
  const uint8* mask;
  const BIAS* bias;
  Wide* bias_grad;
  uint64 stream, stream_stride;

  __device__ Scores(const AttentionArgs& a, const Place& at, int head)
      : a(a), queries(at.queries), keys(at.keys),
        first_statistic(((int64)at.batch * a.heads + head) * a.q.rows.count + at.start),
        mask(a.mask.of(at.batch, head, at.start)), bias(a.bias.of(at.batch, head, at.start)),
        bias_grad(a.bias_grad.of(at.batch, head, at.start)),
        stream(a.stream + (uint64)(first_statistic * a.k.rows.count + at.start) * GOLDEN), stream_stride(a.k.rows.count * GOLDEN) {}

  // A key is in reach of a query unless their positions hide it.
  __device__ Span keys_in_reach(int query, int count) const {
    return {max(query + a.nearest, 0), query < queries ? min(min(query + count, queries) + a.farthest, keys) : 0};
  }
  __device__ Span queries_in_reach(int key, int count) const {
    return {max(key - a.farthest, 0), key < keys ? min(min(key + count, keys) - a.nearest, queries) : 0};
  }
  __device__ bool all_in_reach(Span of_queries, Span of_keys) const {
    return (of_queries.end <= queries) & (of_keys.end <= keys) & (of_keys.first - (of_queries.end - 1) >= a.nearest) &
           (of_keys.end - 1 - of_queries.first <= a.farthest);
  }
  __device__ bool in_reach(int query, int key) const { return all_in_reach({query, query + 1}, {key, key + 1}); }

  // These take a key that is in reach.
  __device__ bool masked(int query, int key) const { return MASKED && !mask[query * a.mask.strides[2] + key * a.mask.strides[3]]; }
  __device__ Wide bias_of(int query, int key) const { return widen(bias[query * a.bias.strides[2] + key]); }

  __device__ void add_to_bias(int query, int key, Wide grad) const {
    if (BIASED && a.bias_grad.first && grad != 0 && in_reach(query, key)) atomicAdd(bias_grad + query * a.bias_grad.strides[2] + key, grad);
  }

  // of returns a score, which is -∞ if the key is hidden, and the slope of the soft cap.
  __device__ Wide of(int query, int key, bool reached, Wide dot, Wide& slope) const {
    Wide score = rounded_product(dot, (Wide)a.scale);
    slope = 1;
    if (CAPPED) {
      const Wide fraction = tanh(score);
      score = rounded_product(fraction, (Wide)a.cap), slope = 1 - fraction * fraction;
    }
    if (BIASED) score += reached ? bias_of(query, key) : 0;
    return reached && !masked(query, key) ? score : minus_infinity();
  }

  // dot_factor, times that slope, turns the gradient of a score into that of its dot product.
  __device__ Wide dot_factor() const { return CAPPED ? a.scale * a.cap : a.scale; }

  // dropped draws as ir.RandomBits does. Its last step cannot change the 24 bits that a float uses.
  __device__ bool dropped(int query, int key) const {
    if (!DROPPED) return false;
    uint64 z = stream + (int64)query * stream_stride + (int64)key * GOLDEN;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return sizeof(Wide) == 8 ? (z ^ z >> 31) <= a.last_dropped : (unsigned)(z >> 32) <= (unsigned)(a.last_dropped >> 32);
  }
  __device__ Wide kept() const { return DROPPED ? (Wide)a.kept : 1; }

  // any_shown tells all the block's threads whether the mask and the bias leave any score of a tile.
  __device__ bool any_shown(int first_query, int rows, int first_key, int columns) const {
    if (!MASKED && !BIASED) return true;
    const auto shown = [&](int i) {
      const int query = first_query + i / columns, key = first_key + i % columns;
      return in_reach(query, key) && !masked(query, key) && !(BIASED && bias_of(query, key) == minus_infinity());
    };
    bool found = (int)threadIdx.x < rows * columns && shown(threadIdx.x);
    if (__syncthreads_or(found)) return true;
#pragma unroll 4
    for (int i = threadIdx.x + blockDim.x; i < rows * columns; i += blockDim.x) found |= shown(i);
    return __syncthreads_or(found);
  }
};

// shift_for returns what to take from a query's scores. If its log-sum-exp is -∞ so are they, and their weights must be 0.
__device__ inline Wide shift_for(Wide log_sum_exp) { return log_sum_exp == minus_infinity() ? 0 : log_sum_exp; }

// mean_of divides by a sum of weights, which is 0 for a query that sees no key.
__device__ inline Wide mean_of(Wide weighted, Wide sum) { return sum == 0 ? 0 : weighted / sum; }

struct Sum {
  __device__ Wide operator()(Wide x, Wide y) const { return x + y; }
};
struct Max {
  __device__ Wide operator()(Wide x, Wide y) const { return max(x, y); }
};

// across_lanes combines x over each aligned group of LANES threads.
template <int LANES, typename Combine> __device__ inline Wide across_lanes(Wide x, Combine combine) {
#pragma unroll
  for (int gap = LANES / 2; gap > 0; gap /= 2) x = combine(x, __shfl_xor_sync(~0u, x, gap));
  return x;
}

// Softmax is the state of a softmax over the keys seen so far.
struct Softmax {
  Wide top = minus_infinity();
  Wide sum = 0;  // of this thread's weights

  // raise makes way for scores up to highest, and returns the factor by which earlier weights shrink.
  __device__ Wide raise(Wide highest) {
    const Wide old = top;
    top = max(top, highest);
    const Wide factor = old == top ? 1 : exp(old - top);
    sum *= factor;
    return factor;
  }
  __device__ Wide weigh(Wide score, Wide shrink) {
    const Wide weight = score == minus_infinity() ? 0 : exp(score - top) * shrink;
    sum += weight;
    return weight;
  }
};
