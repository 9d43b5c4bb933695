// The element types. ELEMENT names the one that a module is compiled for.

typedef long long int64;
typedef unsigned long long uint64;
typedef int int32;
typedef unsigned char uint8;
typedef float float32;
typedef double float64;
struct bfloat16 { unsigned short bits; };
struct float16 { unsigned short bits; };

// widen returns an element in the type that arithmetic on it uses, and store rounds back.
template <typename T> __device__ inline T widen(T x) { return x; }
__device__ inline float widen(bfloat16 x) { return __uint_as_float((unsigned)x.bits << 16); }
__device__ inline float widen(float16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

template <typename T> __device__ inline void store(T* to, T x) { *to = x; }
__device__ inline void store(bfloat16* to, float x) {
  unsigned bits = __float_as_uint(x);
  to->bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;  // to the nearest, ties to even
}
__device__ inline void store(float16* to, float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  to->bits = bits;
}

typedef ELEMENT Element;
typedef decltype(widen(Element())) Wide;
