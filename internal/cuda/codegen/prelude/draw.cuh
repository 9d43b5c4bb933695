// times is the low 64 bits of a product, in three instructions.
DEV uint2 times(uint2 z, u64 factor) {
  uint2 product;
  asm("{ .reg .u64 w; .reg .u32 lo, hi; mul.wide.u32 w, %2, %4; mov.b64 {lo, hi}, w; mad.lo.u32 hi, %2, %5, hi; mad.lo.u32 %1, %3, %4, hi; mov.u32 %0, lo; }"
      : "=r"(product.x), "=r"(product.y) : "r"(z.x), "r"(z.y), "r"(u32(factor)), "r"(u32(factor >> 32)));
  return product;
}

DEV uint2 stirred(uint2 z, int shift) { return make_uint2(z.x ^ __funnelshift_r(z.x, z.y, shift), z.y ^ z.y >> shift); }

// draw_row finds words whose top 24 bits are those of random_bits, which the last step of mix cannot change.
// The counter is that of the thread's first column, and rises by so much for each column.
template <int C> DEV void draw_row(u32 (&bits)[C], u64 seed, u64 counter, u64 rise) {
  u64 first = random_state(seed, counter);
  asm("" : "+l"(first)); // or the compiler would multiply again for each column
  EACH(b, C) {
    const u64 state = first + u64(column(b) - column(0)) * (rise * GOLDEN);
    bits[b] = times(stirred(times(stirred(make_uint2(state, state >> 32), 30), MIX_FIRST), 27), MIX_SECOND).y;
  }
}

// A Threshold compares the numbers that those words stand for with a limit.
struct Threshold {
  u32 count, last; // of the numbers that are below it; the last word that stands for one
  DEV Threshold(float limit) : count(__float2uint_ru(fminf(fmaxf(limit, 0), 1) * 0x1p24f)), last((count << 8) - 1) { asm("" : "+r"(last)); }
  DEV bool above(u32 word) const { return (count > 0) & (word <= last); }
};
