// A stable sort of each row's columns: runs of RUN columns are sorted in shared memory, and
// then merged in pairs. Only the first k columns of any run can matter, so no more are kept.

struct SortArgs {
  const Element* in;
  const int32* from;  // the runs to merge, at the columns where they began
  int32* to;
  int64* indices;  // takes the place of to in the last pass; otherwise null
  int64 rows, n, k;
  int64 run;  // the length of a run: a power of two
  int64 descending;
};

constexpr uint64 SIGN = 1ull << 63, LAST = ~0ull;

// ordinal maps values to unsigned integers in the same order. Zeros are equal, and so are NaNs.
template <typename T> __device__ inline uint64 ordinal(T x) { return (uint64)(int64)x ^ SIGN; }
__device__ inline uint64 ordinal(double x) {
  if (x != x) return LAST;
  const uint64 bits = x == 0 ? 0 : __double_as_longlong(x);
  return bits & SIGN ? ~bits : bits | SIGN;
}
__device__ inline uint64 ordinal(float x) { return ordinal((double)x); }

__device__ inline uint64 key_of(const SortArgs& a, int64 row, int64 column) {
  const uint64 key = ordinal(widen(a.in[row * a.n + column]));
  return a.descending ? ~key : key;
}

// emit puts a column at a place in the run that begins at start.
__device__ inline void emit(const SortArgs& a, int64 row, int64 start, int64 place, int32 column) {
  if (place >= a.k) return;
  if (a.indices) {
    a.indices[row * a.k + place] = column;
  } else {
    a.to[row * a.n + start + place] = column;
  }
}

// sort_runs is a bitonic sort, made stable by comparing columns where keys are equal.
extern "C" __global__ void __launch_bounds__(RUN / 2) sort_runs(const SortArgs a) {
  __shared__ uint64 keys[RUN];
  __shared__ unsigned columns[RUN];
  const int run = a.run;
  const int64 runs = (a.n + run - 1) / run;
  for (int64 job = blockIdx.x; job < a.rows * runs; job += gridDim.x) {
    const int64 row = job / runs, start = job % runs * run;
    for (int i = threadIdx.x; i < run; i += blockDim.x) {
      keys[i] = start + i < a.n ? key_of(a, row, start + i) : LAST;  // padding sorts last by its column
      columns[i] = start + i;
    }
    __syncthreads();
    for (int size = 2; size <= run; size *= 2) {
      for (int gap = size / 2; gap > 0; gap /= 2) {
        for (int pair = threadIdx.x; pair < run / 2; pair += blockDim.x) {
          const int i = 2 * pair - (pair & (gap - 1)), j = i + gap;
          const uint64 key = keys[i];
          const unsigned column = columns[i];
          const bool falling = key > keys[j] || (key == keys[j] && column > columns[j]);
          if (falling == ((i & size) == 0)) {
            keys[i] = keys[j], columns[i] = columns[j];
            keys[j] = key, columns[j] = column;
          }
        }
        __syncthreads();
      }
    }
    for (int i = threadIdx.x; i < run && start + i < a.n; i += blockDim.x) emit(a, row, start, i, columns[i]);
    __syncthreads();
  }
}

// merge_runs moves each column on by the number of those in the other run that precede it.
extern "C" __global__ void merge_runs(const SortArgs a) {
  for (int64 i = (int64)blockIdx.x * blockDim.x + threadIdx.x; i < a.rows * a.n; i += (int64)gridDim.x * blockDim.x) {
    const int64 row = i / a.n, at = i % a.n, place = at & (a.run - 1);
    if (place >= a.k) continue;
    const int64 own = at - place, other = own ^ a.run;
    const int32 column = a.from[i];
    const uint64 key = key_of(a, row, column);
    int64 low = 0, high = min(min(a.run, a.k), a.n - other);
    while (low < high) {
      const int64 middle = (low + high) / 2;
      const uint64 rival = key_of(a, row, a.from[row * a.n + other + middle]);
      if (rival < key || (rival == key && other < own)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    emit(a, row, min(own, other), place + low, column);
  }
}
