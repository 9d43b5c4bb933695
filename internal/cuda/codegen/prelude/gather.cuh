template <int V, class E>
__device__ __noinline__ Vector<E, V> load_each(const E* from, idx stride, i64 index, idx lanes, Checker check, idx size, int access, int axis, idx lane) {
  Vector<E, V> x = {};
  EACH(v, V) if (v < lanes && check(index + v, size, access, axis, lane + v)) x.put(v, from[u64(v) * stride]);
  return x;
}

// load_neighbours reads up to so many lanes, whose indices along one axis count up from index. If it can, that is one access.
template <int V, class E>
DEV Vector<E, V> load_neighbours(bool ok, const E* from, idx stride, i64 index, idx lanes, Checker check, idx size, int access, int axis, idx lane) {
  constexpr int BYTES = Vector<E, V>::BYTES;
  Vector<E, V> x = {};
  if (ok && stride == 1 && u64(index) + V <= size && u64(from) % (BYTES < 16 ? BYTES : 16) == 0) {
    x.read(from);
  } else if (ok) {
    x = load_each<V>(from, stride, index, lanes, check, size, access, axis, lane);
  }
  return x;
}
