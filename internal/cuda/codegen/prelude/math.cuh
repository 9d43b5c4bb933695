DEV i64 truncate(float x) { return x != x ? 0 : __float2ll_rz(x); }
DEV i64 truncate(double x) { return x != x ? 0 : __double2ll_rz(x); }
DEV i64 magnitude(i64 a) { return a < 0 ? sub(0, a) : a; }
DEV i64 divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? sub(0, a) : a / b; }
DEV i64 modulo(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }
DEV i64 shift_left(i64 a, u64 count) { return count < 64 ? u64(a) << count : 0; }
DEV i64 shift_right(i64 a, u64 count) { return a >> (count < 64 ? count : 63); }
// The exponential of -|x| cannot overflow.
template <class T> DEV T sigmoid(T x) {
  const T e = exp(-fabs(x));
  return (x < 0 ? e : 1) / (1 + e);
}

// For kernels on half types, which would otherwise wait on arithmetic and not on memory. The relative
// error is about 5e-7 + 7e-8 |x|. Squaring reaches the subnormal results, which the instruction flushes.
DEV float fast_exp(float x) {
  const float root = approx_exp2(x * 0.72134752f);
  return root * root;
}
// divide_uniform is a / b for a b that many lanes share: all that depends on b alone is computed once, and there is no branch.
// One step on the exact residual rounds as a division does, except in the last place at the two ends of the range.
DEV float divide_uniform(float a, float b) {
  const float scale = copysignf(fabs(b) > 0x1p100f ? 0x1p-32f : fabs(b) < 0x1p-100f ? 0x1p32f : 1, b);
  const float divisor = b * scale, inverse = 1 / divisor;
  const float dividend = __fmul_rn(a, scale), guess = __fmul_rn(dividend, inverse);
  const float refined = fma(-fma(guess, divisor, -dividend), inverse, guess);
  return refined == refined ? refined : guess;
}
DEV float fast_sigmoid(float x) {
  const float e = fast_exp(-fabs(x));
  return (x < 0 ? e : 1) * approx_inverse(1 + e);
}

// Long routines are called, since a copy for each lane would take seconds to compile.
#define OUTLINE(f) template <class T, class... U> __device__ __noinline__ T call_##f(T x, U... y) { return f(x, y...); }
OUTLINE(sin) OUTLINE(cos) OUTLINE(pow) OUTLINE(atan2) OUTLINE(fmod) OUTLINE(divide) OUTLINE(modulo)
OUTLINE(exp) OUTLINE(expm1) OUTLINE(log) OUTLINE(log1p) OUTLINE(tanh) OUTLINE(sigmoid) OUTLINE(erf)

// Output number counter of the SplitMix64 stream that seed selects.
constexpr u64 GOLDEN = 0x9e3779b97f4a7c15ull, MIX_FIRST = 0xbf58476d1ce4e5b9ull, MIX_SECOND = 0x94d049bb133111ebull;
DEV u64 mix(u64 z) {
  z = (z ^ z >> 30) * MIX_FIRST;
  z = (z ^ z >> 27) * MIX_SECOND;
  return z ^ z >> 31;
}
DEV u64 random_state(u64 seed, u64 counter) { return mix(seed) + (counter + 1) * GOLDEN; }
DEV u64 random_bits(u64 seed, u64 counter) { return mix(random_state(seed, counter)); }
DEV float random_float(i64 seed, i64 counter) { return u32(random_bits(seed, counter) >> 40) * 0x1p-24f; }
DEV double random_double(i64 seed, i64 counter) { return (random_bits(seed, counter) >> 11) * 0x1p-53; }
