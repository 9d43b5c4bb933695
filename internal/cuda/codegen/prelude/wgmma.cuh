// Products on the tensor cores of compute capability 9.0. A group of four warps starts one, and waits for it later.

// publish lets the tensor cores read what the block has put in shared memory.
DEV void publish() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

// describe returns the descriptor of a factor from a lane across the sum, and from step k of 16 along it. Its
// fields are the address, the bytes between panels, those between groups of eight rows, and the order of chunks.
template <int ROWS, bool DOWN> DEV u64 describe(Staged<ROWS, DOWN> x, int free, int k) {
  const int within = DOWN ? (free / 64 * ROWS + k * 16) * 128 : (k / 4 * ROWS + free) * 128 + k % 4 * 32;
  const u32 low = (shared_address(0) >> 4 & 0x3fff) + (u32(x.offset) >> 4) + (within >> 4) + ((DOWN ? ROWS * 128 >> 4 : 1) << 16);
  return u64(1024 >> 4 | 1u << 30) << 32 | low;
}

// pin keeps the compiler from moving a use of the registers past this point.
template <int R, int C> DEV void pin(float (&x)[R][C]) { EACH(a, R) EACH(b, C) asm volatile("" : "+f"(x[a][b])::"memory"); }
template <int M, int K> DEV void pin(Held<M, K>& x) { EACH(m, M) EACH(k, K) EACH(i, 4) asm volatile("" : "+r"(x.pieces[m][k][i])::"memory"); }
template <int ROWS, bool DOWN> DEV void pin(Staged<ROWS, DOWN>) {}

template <class I, bool RIGHT_DOWN, int ROWS, bool DOWN>
DEV void start_step(float* upper, float* lower, Staged<ROWS, DOWN> x, int group, int m, int k, u64 y, bool adds) {
  I::template staged<DOWN, RIGHT_DOWN>(upper, lower, describe(x, m * WARPS * 16 + group * 64, k), y, adds);
}
template <class I, bool RIGHT_DOWN, int M, int K>
DEV void start_step(float* upper, float* lower, const Held<M, K>& x, int, int m, int k, u64 y, bool adds) {
  I::template held<RIGHT_DOWN>(upper, lower, x.pieces[m][k], y, adds);
}

// start_product begins to set sums to x·y, or to add that. I is the instruction, for I::N columns.
template <class I, int DEPTH, int R, int C, class A, int ROWS, bool DOWN>
DEV void start_product(float (&sums)[R][C], A& x, Staged<ROWS, DOWN> y, int group, bool adds) {
  pin(x);
  if (adds) pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH(k, DEPTH / 16) EACH(m, R / 2) EACH(n, C * 4 / I::N) {
    start_step<I, DOWN>(&sums[2 * m][n * I::N / 4], &sums[2 * m + 1][n * I::N / 4], x, group, m, k, describe(y, n * I::N, k), adds || k > 0);
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// finish_products waits for all of the group's products but the latest few.
template <int BUT> DEV void finish_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(BUT) : "memory"); }
