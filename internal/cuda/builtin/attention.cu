// What the attention kernels share. None of them stores more than a tile of scores.
//
// A block writes COLUMNS columns of its result, and blockIdx.y says which: heads that are
// wider than that take several blocks, so that no width is too much for shared memory.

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

  __device__ Rows of(int64 batch, int64 head) const {
    return {rows.first + batch * batch_stride + head * head_stride, rows.stride, rows.count, rows.width};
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

struct AttentionArgs {
  Heads q, k, v, out, out_grad, q_grad, k_grad, v_grad;
  Wide* log_sum_exp;
  Statistics* statistics;
  int64 heads;
  int64 group;  // the heads of q that share one of k and v
  int64 lead;   // query i sees the keys up to i + lead
  double scale;
  double coarse;  // device.CoarseLogSumExp
  double shrink;  // a power of 2 on every weight, so that a weighted sum overflows only if the mean does

  __device__ Wide score(Wide dot) const { return rounded_product(dot, (Wide)scale); }
  __device__ int64 queries() const { return q.rows.count; }
  __device__ int64 keys() const { return k.rows.count; }
  __device__ int64 keys_seen(int64 query) const { return min(keys(), query + lead + 1); }
};

__device__ inline Wide minus_infinity() { return __uint_as_float(0xff800000); }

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
