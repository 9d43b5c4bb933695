// A thread holds its lanes of a tile in an array, of which [a][b] is in row(a) and column(b). A value that has
// only rows, or only columns, is repeated in the threads along the other side.
//
// ACROSS threads lie along a row. Unless that is a whole warp, each warp has strips of 16 rows, in pieces of which
// lane i has row i / ACROSS, columns i % ACROSS · 2 and the next. The tensor cores want pieces of 8 × 8.
constexpr bool STRIPS = ACROSS < 32;
constexpr int WARPS = THREADS / 32, PIECES = ACROSS / 2; // down a strip

extern __shared__ __align__(1024) u8 shared_bytes[];

DEV int thread_number() { return threadIdx.x % THREADS; }
DEV int lane() { return thread_number() % 32; }
DEV int warp() { return thread_number() / 32; }
DEV int row(int a) { return STRIPS ? warp() * 16 + lane() / ACROSS + (a / PIECES * WARPS * 16 + a % PIECES * (16 / PIECES)) : warp() + a * WARPS; }
DEV int column(int b) { return STRIPS ? lane() % ACROSS * 2 + (b / 2 * ACROSS * 2 + b % 2) : lane() + b * 32; }

// lanes_from returns how many lanes a tile of at most so many has.
DEV int lanes_from(idx start, idx end, int most) { return start >= end ? 0 : end - start < idx(most) ? int(end - start) : most; }

// lanes_before returns how many of so many lanes, the first of which has the index start, have one below limit.
DEV int lanes_before(i64 limit, i64 start, int lanes) { return start >= limit ? 0 : u64(limit) - u64(start) < u64(lanes) ? int(limit - start) : lanes; }

DEV idx bound(i64 index, idx size) { return index < 0 ? 0 : u64(index) < size ? idx(index) : size; }

// longest_first returns the program that a block runs, in a grid of lines of so many tiles, of which the first or the LAST
// takes longest. A band of lines goes from its long tiles to its short ones, and is few enough to share the cache.
template <bool LAST> DEV idx longest_first(idx block, idx programs, idx tiles, Divisor per_tiles) {
  constexpr int BAND_BITS = 10; // a band has about so many programs, as a power of 2
  const idx left = programs - 1 - block, lines = quotient(programs, tiles, per_tiles);
  idx line = quotient(left, tiles, per_tiles), tile = left - line * tiles;
  const int bits = min(31 - __clz(u32(lines) | 1), max(BAND_BITS - (31 - __clz(u32(tiles) | 1)), 0));
  if (line >> bits < lines >> bits) {
    const idx top = line >> bits << bits, turn = left - top * tiles;
    line = top + (turn & (idx(1) << bits) - 1), tile = turn >> bits;
  }
  return (lines - 1 - line) * tiles + (LAST ? tile : tiles - 1 - tile);
}

// uniform tells the compiler that a number is the same in all of a warp, so that what follows from it may stay in uniform registers.
template <class T> DEV T uniform(T x) { return __shfl_sync(~0u, x, 0); }

// columns_between returns a bit for each of a thread's columns in a strip, which is set if that is from first up to end.
DEV u32 columns_between(u32 first, u32 end) {
  const auto before = [](u32 limit) {
    return __funnelshift_lc(~0u, 0, limit / (2 * ACROSS) * 2 + min(max(int(limit % (2 * ACROSS)) - column(0), 0), 2));
  };
  return before(end) & ~before(first);
}

DEV float select_bit(u32 bits, u32 bit, float set, float clear) {
  float x;
  asm("{ .reg .pred p; .reg .b32 t; and.b32 t, %1, %2; setp.ne.u32 p, t, 0; selp.f32 %0, %3, %4, p; }" : "=f"(x) : "r"(bits), "r"(bit), "f"(set), "f"(clear));
  return x;
}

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
#pragma unroll 8
  for (int k = 0; k < depth; k++) {
    T left[R];
    EACH(a, R) left[a] = x.at(row(a), k);
    EACH(b, C) {
      const T right = y.at(column(b), k);
      EACH(a, R) sums[a][b] = fma(left[a], right, sums[a][b]);
    }
  }
}

// stepped returns an address so many steps of pitch bytes on.
DEV u64 stepped(u64 address, u64 steps, u64 pitch) { return address + steps * pitch; }
DEV u64 stepped(u64 address, u32 steps, u32 pitch) { asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(address) : "r"(pitch), "r"(steps)); return address; }

// load_strided loads so many columns of one of a thread's rows in a strip, from column start on, unless the row is not present.
template <bool UNIT, class E, class T, int C> DEV void load_strided(const E* from, idx start, idx stride, T (&x)[C], bool present, int columns) {
  u64 first = u64(from + (start + column(0)) * stride);
  asm("" : "+l"(first)); // or the compiler would compute all of it again for each column
  const int left = columns == C * ACROSS ? columns : columns - column(0); // a whole tile needs no test
  E elements[C];
  EACH(b, C) {
    const int on = column(b) - column(0);
    const E* at = UNIT ? (const E*)first + on : (const E*)stepped(first, idx(on * sizeof(E)), stride);
    __builtin_assume(__isGlobal(at));
    elements[b] = present & (on < left) ? *at : E();
  }
  EACH(b, C) x[b] = widen(elements[b]);
}

// store_row stores so many columns of one of a thread's rows in a strip, which fill aligned vectors. The whole warp calls it.
template <int C> DEV void store_row(float* to, const float (&x)[C], int columns) {
  EACH(b, C / 2) if (column(2 * b) < columns) *(float2*)(to + column(2 * b)) = make_float2(x[2 * b], x[2 * b + 1]);
}

// load_row is the way back, and gives zeros for the other columns.
template <int C> DEV void load_row(const float* from, float (&x)[C], int columns) {
  EACH(b, C / 2) {
    const float2 two = column(2 * b) < columns ? *(const float2*)(from + column(2 * b)) : make_float2(0, 0);
    x[2 * b] = two.x, x[2 * b + 1] = two.y;
  }
}

// Of a half type, four lanes exchange their pairs, so that each moves eight neighbours from first_exchanged on.
DEV void exchange(u32 (&w)[4]) {
  EACH(round, 2) EACH(i, 4) {
    const int bit = 1 << round;
    if (i & bit) continue;
    const bool second = lane() & bit;
    const u32 got = __shfl_xor_sync(~0u, second ? w[i] : w[i | bit], bit);
    w[i] = second ? got : w[i], w[i | bit] = second ? w[i | bit] : got;
  }
}
DEV int first_exchanged(int n) { return (n * 4 + lane() % 4) * ACROSS * 2 + lane() % ACROSS / 4 * 8; }

template <class E, int C> DEV void store_row(E* to, const float (&x)[C], int columns) {
  EACH(n, (C + 7) / 8) {
    u32 w[4];
    EACH(i, 4) w[i] = 8 * n + 2 * i < C ? pair(E(), x[(8 * n + 2 * i) % C], x[(8 * n + 2 * i + 1) % C]) : 0;
    exchange(w);
    if (first_exchanged(n) < columns) __stwb((uint4*)(to + first_exchanged(n)), make_uint4(w[0], w[1], w[2], w[3]));
  }
}

template <class E, int C> DEV void load_row(const E* from, float (&x)[C], int columns) {
  EACH(n, (C + 7) / 8) {
    const uint4 eight = first_exchanged(n) < columns ? *(const uint4*)(from + first_exchanged(n)) : make_uint4(0, 0, 0, 0);
    u32 w[4] = {eight.x, eight.y, eight.z, eight.w};
    exchange(w);
    EACH(i, 8) if (8 * n + i < C) x[(8 * n + i) % C] = widen(E(u16(w[i / 2] >> i % 2 * 16)));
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
