template <class E, class T> DEV void atomic_add(E* to, T x) { atomicAdd(to, E(x)); }
DEV void atomic_add(i64* to, i64 x) { atomicAdd((u64*)to, u64(x)); }

template <class E, class T> DEV void atomic_add4(E* to, T a, T b, T c, T d) {
  atomic_add(to, a), atomic_add(to + 1, b), atomic_add(to + 2, c), atomic_add(to + 3, d);
}
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
DEV void atomic_add4(float* to, float a, float b, float c, float d) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to)), "f"(a), "f"(b), "f"(c), "f"(d) : "memory");
}
#endif

// This is to atomic_add what store is to an assignment.
template <class E, class C, class T> DEV void atomic_add_tile(E* row, const C& c, const T (&x)[C::N], bool ok = true) {
  EACH(u, C::U) {
    E* to = row + c.first + u * c.step;
    const int e = u * C::V;
    if (ok && C::V >= 4 && c.whole(u)) {
      EACH(i, C::V / 4) atomic_add4(to + 4 * i, x[e + 4 * i], x[e + 4 * i + 1], x[e + 4 * i + 2], x[e + 4 * i + 3]);
    } else {
      EACH(v, C::V) if (ok && c.has(e + v)) atomic_add(to + v, x[e + v]);
    }
  }
}
