// A Tile is one thread's share of a tile: U vectors of V neighbouring lanes, step lanes apart.
// Unless it is RAGGED, a vector lies wholly before the end or wholly past it.
template <int V_, int U_, bool RAGGED_> struct Tile {
  static constexpr int V = V_, U = U_, N = V * U;
  static constexpr bool RAGGED = RAGGED_;
  idx first, step, end;
  DEV idx at(int e) const { return first + e / V * step + e % V; }
  DEV bool has(int e) const { return at(RAGGED ? e : e - e % V) < end; }
  DEV bool whole(int u) const { return has(u * V + V - 1); }
  DEV Tile next() const { return {first + U * step, step, end}; }
};

// What is read ONCE is the first to leave the caches.
enum Reuse { AGAIN, ONCE };

// A Vector holds V elements as they lie in memory, so a load is not waited for until one is used.
template <class E, int V> struct Vector {
  static constexpr int SIZE = sizeof(E), BYTES = SIZE * V, WORDS = (BYTES + 3) / 4;
  u32 w[WORDS];

  template <Reuse REUSE = AGAIN> DEV void read(const E* from) {
    if constexpr (BYTES >= 16) {
      EACH(i, BYTES / 16) {
        const uint4 x = REUSE == ONCE ? __ldcs((const uint4*)from + i) : ((const uint4*)from)[i];
        w[4 * i] = x.x, w[4 * i + 1] = x.y, w[4 * i + 2] = x.z, w[4 * i + 3] = x.w;
      }
    } else if constexpr (BYTES == 8) {
      const uint2 x = *(const uint2*)from;
      w[0] = x.x, w[1] = x.y;
    } else {
      w[0] = BYTES == 4 ? *(const u32*)from : BYTES == 2 ? *(const u16*)from : *(const u8*)from;
    }
  }

  // The intrinsic is a plain store, which the compiler cannot split into words.
  DEV void write(E* to) const {
    if constexpr (BYTES >= 16) {
      EACH(i, BYTES / 16) __stwb((uint4*)to + i, uint4{w[4 * i], w[4 * i + 1], w[4 * i + 2], w[4 * i + 3]});
    } else if constexpr (BYTES == 8) {
      __stwb((uint2*)to, uint2{w[0], w[1]});
    } else if constexpr (BYTES == 4) {
      *(u32*)to = w[0];
    } else {
      *(u16*)to = w[0];
    }
  }

  DEV u32 bits(int v) const { return w[v * SIZE / 4] >> v * SIZE % 4 * 8; }
  DEV i64 get(i64, int v) const { return w[2 * v] | u64(w[2 * v + 1]) << 32; }
  DEV double get(double, int v) const { return __longlong_as_double(get(i64(), v)); }
  DEV float get(float, int v) const { return __uint_as_float(w[v]); }
  DEV float get(bf16, int v) const { return __uint_as_float(v % 2 ? w[v / 2] & 0xffff0000 : w[v / 2] << 16); }
  DEV float get(f16, int v) const { return f16_to_float(bits(v)); }
  DEV i64 get(int, int v) const { return int(w[v]); }
  DEV i64 get(u8, int v) const { return u8(bits(v)); }
  DEV bool get(flag, int v) const { return u8(bits(v)) != 0; }

  // put fills an element that is still zero.
  DEV void put(int v, i64 x) { w[2 * v] = x, w[2 * v + 1] = u64(x) >> 32; }
  DEV void put(int v, double x) { put(v, __double_as_longlong(x)); }
  DEV void put(int v, float x) { w[v] = __float_as_uint(x); }
  template <class T> DEV void put(int v, T x) { w[v * SIZE / 4] |= u32(x) << v * SIZE % 4 * 8; }
};

template <class E, class C> struct Loaded {
  Vector<E, C::V> vectors[C::U];
  DEV auto operator[](int e) const { return vectors[e / C::V].get(E(), e % C::V); }
};

// load reads a tile's lanes from a row that has stride 1 and is aligned to a vector. Skipped lanes are 0.
template <Reuse REUSE = AGAIN, class E, class C> DEV Loaded<E, C> load(const E* row, const C& c, bool ok = true) {
  Loaded<E, C> x = {};
  EACH(u, C::U) {
    const E* from = row + c.first + u * c.step;
    if (ok && c.whole(u)) {
      x.vectors[u].template read<REUSE>(from);
    } else if constexpr (C::RAGGED) {
      EACH(v, C::V - 1) if (ok && c.has(u * C::V + v)) x.vectors[u].put(v, from[v]);
    }
  }
  return x;
}

template <class E, class C> DEV void prefetch(const E* row, const C& c) {
  EACH(u, C::U) if (c.has(u * C::V)) prefetch(row + c.first + u * c.step);
}

template <class E, class C, class T> DEV void store(E* row, const C& c, const T (&x)[C::N], bool ok = true) {
  EACH(u, C::U) {
    E* to = row + c.first + u * c.step;
    const int e = u * C::V;
    if (ok && c.whole(u)) {
      Vector<E, C::V> vector = {};
      if constexpr (sizeof(E) == 2) {
        EACH(i, C::V / 2) vector.w[i] = pair(E(), x[e + 2 * i], x[e + 2 * i + 1]);
      } else {
        EACH(v, C::V) vector.put(v, narrow<E>(x[e + v]));
      }
      vector.write(to);
    } else if constexpr (C::RAGGED) {
      EACH(v, C::V - 1) if (ok && c.has(e + v)) to[v] = narrow<E>(x[e + v]);
    }
  }
}
