// The threads of a block all take one path through a loop in which they meet, since that depends on sizes alone.
// So they can all meet here. Whatever uses the stage ends with a barrier.
constexpr u32 WARP = 0xffffffff;
__shared__ u64 stage[STAGE_WORDS];

DEV void barrier() {
  if (GROUP * SPACING > 32) __syncthreads(); else __syncwarp();
}

// An Arg is a candidate for an arg-max or an arg-min.
template <class T> struct Arg {
  T value;
  idx at = ~idx(0);
  DEV i64 index() const { return at == ~idx(0) ? 0 : at; }
};
template <class T> DEV Arg<T> pick(Arg<T> a, Arg<T> b, bool better) {
  const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
  const bool tied = a.value == b.value || (a_nan && b_nan);
  return (tied ? a.at < b.at : a_nan || better) ? a : b;
}

struct Sum { template <class T> static DEV T of(T a, T b) { return add(a, b); } };
struct Max { template <class T> static DEV T of(T a, T b) { return maximum(a, b); } };
struct Min { template <class T> static DEV T of(T a, T b) { return minimum(a, b); } };
struct ArgMax { template <class T> static DEV T of(T a, T b) { return pick(a, b, a.value > b.value); } };
struct ArgMin { template <class T> static DEV T of(T a, T b) { return pick(a, b, a.value < b.value); } };

template <class T> DEV T exchange(T x, int bit) { return __shfl_xor_sync(WARP, x, bit); }
template <class T> DEV Arg<T> exchange(Arg<T> x, int bit) { return {exchange(x.value, bit), exchange(x.at, bit)}; }

template <class Op, int FROM, int TO, class T> DEV T butterfly(T x) {
  UNROLL for (int bit = FROM; bit < TO; bit *= 2) x = Op::of(x, exchange(x, bit));
  return x;
}

// reduce combines x over a group of G threads that are S apart, and gives them all the result.
template <class Op, int G = GROUP, int S = SPACING, class T> DEV T reduce(T x) {
  x = butterfly<Op, S, (G * S < 32 ? G * S : 32)>(x);
  // Each slice of WIDTH neighbouring threads now has one part for each of S groups.
  constexpr int WIDTH = S < 32 ? 32 : S, SLICES = G * S / WIDTH;
  if constexpr (SLICES > 1) {
    const int slice = threadIdx.x / WIDTH, place = threadIdx.x % WIDTH;
    T* parts = (T*)stage;
    if (place < S) parts[slice * S + place] = x;
    __syncthreads();
    if constexpr (S == 1) {
      x = butterfly<Op, 1, SLICES>(parts[slice - slice % SLICES + place % SLICES]);
    } else {
      x = parts[place % S];
      for (int i = 1; i < SLICES; i++) x = Op::of(x, parts[i * S + place % S]);
    }
    __syncthreads();
  }
  return x;
}

// sum_each gives member m of a group the group's sum of x[m % N]. Each exchange halves the sums that a thread carries.
template <int N, class T> DEV T sum_each(T (&x)[N]) {
  if constexpr (N == 1 && GROUP > 1) { // lest the order of a sum depend on N
    T two[] = {x[0], x[0]};
    return sum_each(two);
  }
  UNROLL for (int bit = 1; bit < N; bit *= 2) {
    const bool odd = threadIdx.x & bit;
    UNROLL for (int i = 0; i < N; i += 2 * bit) x[i] = add(odd ? x[i + bit] : x[i], exchange(odd ? x[i] : x[i + bit], bit));
  }
  return reduce<Sum, GROUP / N, N>(x[0]);
}

// preceding returns carry plus the x of the group's earlier threads, and adds the x of all to carry.
template <class T> DEV T preceding(T x, T& carry) {
  constexpr int WIDTH = GROUP < 32 ? GROUP : 32;
  const int lane = threadIdx.x % WIDTH;
  UNROLL for (int d = 1; d < WIDTH; d *= 2) {
    const T y = __shfl_up_sync(WARP, x, d, WIDTH);
    if (lane >= d) x = add(y, x);
  }
  const T previous = __shfl_up_sync(WARP, x, 1, WIDTH);
  T before = carry;
  if constexpr (GROUP > 32) {
    constexpr int WARPS = GROUP / 32;
    const int warp = threadIdx.x / 32;
    T* parts = (T*)stage;
    if (lane == 31) parts[warp] = x;
    __syncthreads();
    for (int w = 0; w < WARPS; w++) {
      if (w == warp % WARPS) before = carry;
      carry = add(carry, parts[warp - warp % WARPS + w]);
    }
    __syncthreads();
  } else {
    carry = add(carry, __shfl_sync(WARP, x, WIDTH - 1, WIDTH));
  }
  return lane == 0 ? before : add(before, previous);
}

// scan turns x into its running sum, going on from carry.
template <class C, class T> DEV void scan(const C&, T (&x)[C::N], T& carry) {
  EACH(u, C::U) {
    const int e = u * C::V;
    EACH(v, C::V - 1) x[e + v + 1] = add(x[e + v], x[e + v + 1]);
    const T before = preceding(x[e + C::V - 1], carry);
    EACH(v, C::V) x[e + v] = add(before, x[e + v]);
  }
}

// flush sums what the groups of a block have gathered for the tile that starts at base,
// and adds each lane's total to a row in memory.
template <class C, class E, class T> DEV void flush(E* row, idx stride, const T (&x)[C::N], idx base, idx end) {
  constexpr int SPAN = GROUP * C::V;
  T* parts = (T*)stage;
  EACH(u, C::U) {
    EACH(v, C::V) parts[threadIdx.x * C::V + v] = x[u * C::V + v];
    __syncthreads();
    for (int i = threadIdx.x; i < SPAN && base + u * SPAN + i < end; i += THREADS) {
      T total = parts[i];
      for (int g = 1; g < THREADS / GROUP; g++) total = add(total, parts[g * SPAN + i]);
      atomic_add(row + (base + u * SPAN + i) * stride, total);
    }
    __syncthreads();
  }
}
