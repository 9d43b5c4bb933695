// A thread holds its lanes of a tile in an array, of which [a][b] is in row(a) and column(b). A value that has
// only rows, or only columns, is repeated in the threads along the other side.
//
// With STRIPS this is how the tensor cores want it: each warp has strips of 16 rows, in pieces of 8 × 8, of
// which lane i has row i / 4, columns i % 4 · 2 and the next. Otherwise a warp lies along a row.
constexpr int WARPS = THREADS / 32, ACROSS = STRIPS ? 4 : 32;

extern __shared__ __align__(1024) u8 shared_bytes[];

DEV int thread_number() { return threadIdx.x % THREADS; }
DEV int lane() { return thread_number() % 32; }
DEV int warp() { return thread_number() / 32; }
DEV int row(int a) { return STRIPS ? warp() * 16 + lane() / 4 + (a / 2 * WARPS * 16 + a % 2 * 8) : warp() + a * WARPS; }
DEV int column(int b) { return STRIPS ? lane() % 4 * 2 + (b / 2 * 8 + b % 2) : lane() + b * 32; }

// lanes_from returns how many lanes a tile of at most so many has.
DEV int lanes_from(idx start, idx end, int most) { return start >= end ? 0 : end - start < idx(most) ? int(end - start) : most; }

// lanes_before returns how many of so many lanes, the first of which has the index start, have one below limit.
DEV int lanes_before(i64 limit, i64 start, int lanes) { return start >= limit ? 0 : u64(limit) - u64(start) < u64(lanes) ? int(limit - start) : lanes; }

DEV idx bound(i64 index, idx size) { return index < 0 ? 0 : u64(index) < size ? idx(index) : size; }

struct SumAlong { template <class T> static DEV T of(T a, T b) { return add(a, b); } };
struct MaxAlong { template <class T> static DEV T of(T a, T b) { return maximum(a, b); } };
struct MinAlong { template <class T> static DEV T of(T a, T b) { return minimum(a, b); } };

// meet combines x among the lanes of a warp whose numbers differ in the bits from FIRST up to END.
template <class Op, int FIRST, int END, class T> DEV T meet(T x) {
  UNROLL for (int bit = FIRST; bit < END; bit *= 2) x = Op::of(x, T(__shfl_xor_sync(~0u, x, bit)));
  return x;
}

template <class Op, class T, int R, int C> DEV void reduce_each_row(T (&to)[R][1], const T (&x)[R][C]) {
  constexpr int CHAINS = C % 2 == 0 ? 2 : 1;
  EACH(a, R) {
    T parts[CHAINS];
    EACH(b, C) parts[b % CHAINS] = b < CHAINS ? x[a][b] : Op::of(parts[b % CHAINS], x[a][b]);
    to[a][0] = meet<Op, 1, ACROSS>(CHAINS == 2 ? Op::of(parts[0], parts[CHAINS - 1]) : parts[0]);
  }
}

// The warps meet in scratch, which has room for WARPS · C · ACROSS elements.
template <class Op, class T, int R, int C> DEV void reduce_each_column(T (&to)[1][C], const T (&x)[R][C], T* scratch) {
  EACH(b, C) {
    T part = x[0][b];
    EACH(a, R - 1) part = Op::of(part, x[a + 1][b]);
    part = meet<Op, ACROSS, 32>(part);
    if (lane() < ACROSS) scratch[(warp() * C + b) * ACROSS + lane()] = part;
  }
  __syncthreads();
  EACH(b, C) {
    const T* parts = scratch + b * ACROSS + lane() % ACROSS;
    to[0][b] = parts[0];
    EACH(w, WARPS - 1) to[0][b] = Op::of(to[0][b], parts[(w + 1) * C * ACROSS]);
  }
}

// Plain is a tile in shared memory, with the elements from one lane to the next along the sum and across it.
template <class T, int ALONG, int FREE> struct Plain {
  const T* first;
  DEV T at(int free, int k) const { return first[free * FREE + k * ALONG]; }
};

template <class T, int R, int C, class A, class B> DEV void plain_product(T (&sums)[R][C], A x, B y, int depth) {
#pragma unroll 2
  for (int k = 0; k < depth; k++) {
    T left[R];
    EACH(a, R) left[a] = x.at(row(a), k);
    EACH(b, C) {
      const T right = y.at(column(b), k);
      EACH(a, R) sums[a][b] = fma(left[a], right, sums[a][b]);
    }
  }
}

// store_row stores so many columns of one of a thread's rows in a strip, which fill aligned vectors. The whole warp calls it.
template <int C> DEV void store_row(float* to, const float (&x)[C], int columns) {
  EACH(b, C / 2) if (column(2 * b) < columns) *(float2*)(to + column(2 * b)) = make_float2(x[2 * b], x[2 * b + 1]);
}

// Of a half type, the four lanes that hold a row first exchange their pairs, so that each has eight neighbours.
template <class E, int C> DEV void store_row(E* to, const float (&x)[C], int columns) {
  EACH(n, (C + 7) / 8) {
    u32 w[4];
    EACH(i, 4) w[i] = 8 * n + 2 * i < C ? pair(E(), x[(8 * n + 2 * i) % C], x[(8 * n + 2 * i + 1) % C]) : 0;
    EACH(round, 2) EACH(i, 4) {
      const int bit = 1 << round;
      if (i & bit) continue;
      const bool second = lane() & bit;
      const u32 got = __shfl_xor_sync(~0u, second ? w[i] : w[i | bit], bit);
      w[i] = second ? got : w[i], w[i | bit] = second ? w[i | bit] : got;
    }
    const int first = n * 32 + lane() % 4 * 8;
    if (first < columns) *(uint4*)(to + first) = make_uint4(w[0], w[1], w[2], w[3]);
  }
}

DEV void atomic_max(int* to, i64 x) { atomicMax(to, int(x)); }
DEV void atomic_max(i64* to, i64 x) { atomicMax(to, x); }
DEV void atomic_max(float* to, float x) {
  for (float old = *(volatile float*)to; old == old && !(old >= x);) {
    old = __uint_as_float(atomicCAS((u32*)to, __float_as_uint(old), __float_as_uint(x)));
  }
}
DEV void atomic_max(double* to, double x) {
  for (double old = *(volatile double*)to; old == old && !(old >= x);) {
    old = __longlong_as_double(atomicCAS((u64*)to, __double_as_longlong(old), __double_as_longlong(x)));
  }
}
