#define DEV __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define EACH(i, n) UNROLL for (int i = 0; i < (n); i++)

// Elements as they lie in memory, where C++ has no type of its own for them.
enum class bf16 : u16 {};
enum class f16 : u16 {};
enum class flag : u8 {};

// The instructions that C++ cannot name.
DEV float f16_to_float(u16 h) { float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
DEV float approx_exp2(float x) { float y; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
DEV float approx_inverse(float x) { float y; asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
DEV float approx_divide(float a, float b) { float y; asm("div.full.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
DEV u16 float_to_f16(float x) { u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
DEV void prefetch(const void* p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(p))); }

// pair rounds two floats to a half type, into one word.
#if __CUDA_ARCH__ >= 800
DEV u32 pair(bf16, float lo, float hi) { u32 w; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(w) : "f"(hi), "f"(lo)); return w; }
DEV u32 pair(f16, float lo, float hi) { u32 w; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(w) : "f"(hi), "f"(lo)); return w; }
#else
DEV u32 float_to_bf16(float x) {
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
DEV u32 pair(bf16, float lo, float hi) { return float_to_bf16(lo) | float_to_bf16(hi) << 16; }
DEV u32 pair(f16, float lo, float hi) { return float_to_f16(lo) | u32(float_to_f16(hi)) << 16; }
#endif

// widen gives an element the type in which it is computed, and narrow is the way back.
DEV double widen(double x) { return x; }
DEV float widen(float x) { return x; }
DEV float widen(bf16 x) { return __uint_as_float(u32(x) << 16); }
DEV float widen(f16 x) { return f16_to_float(u16(x)); }
DEV i64 widen(i64 x) { return x; }
DEV i64 widen(int x) { return x; }
DEV i64 widen(u8 x) { return x; }
DEV bool widen(flag x) { return u8(x) != 0; }

template <class E, class T> DEV E narrow(T x) { return E(x); }
template <> DEV bf16 narrow<bf16, float>(float x) { return bf16(u16(pair(bf16(), x, 0))); }
template <> DEV f16 narrow<f16, float>(float x) { return f16(float_to_f16(x)); }

// Integers wrap, the compiler cannot contract a sum with a product, and a maximum or minimum keeps a NaN.
DEV float add(float a, float b) { return __fadd_rn(a, b); }
DEV double add(double a, double b) { return __dadd_rn(a, b); }
DEV i64 add(i64 a, i64 b) { return u64(a) + u64(b); }
DEV i64 sub(i64 a, i64 b) { return u64(a) - u64(b); }
DEV i64 mul(i64 a, i64 b) { return u64(a) * u64(b); }
template <class T> DEV T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEV T minimum(T a, T b) { return a < b || a != a ? a : b; }
#if __CUDA_ARCH__ >= 800
DEV float maximum(float a, float b) { float y; asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
DEV float minimum(float a, float b) { float y; asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
#endif

// A Divisor spares a 32-bit index, which is below 2^31, a real division.
struct Divisor { u32 magic, shift; };
DEV u32 quotient(u32 n, u32, Divisor d) { return (__umulhi(n, d.magic) + n) >> d.shift; }
DEV u64 quotient(u64 n, u64 size, Divisor) { return n / size; }

// The queue's first fault. The mark is 0 if there is none, else one more than the launch's ID.
struct Fault { u64 mark; i64 access, axis, program, lane, index; };
