// Products on the tensor cores of compute capability 8.0 and later, a warp at a time.

DEV void publish() { __syncthreads(); }

// load_pieces reads four pieces, of which lane i names piece i / 8 by its first lane across the sum and along it.
template <int ROWS, bool DOWN> DEV void load_pieces(u32 (&to)[4], Staged<ROWS, DOWN> x, int free, int k) {
  if (DOWN) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(x.offset + staged_offset<ROWS>(k + lane() % 8, free))) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(x.offset + staged_offset<ROWS>(free + lane() % 8, k))) : "memory");
  }
}

template <int ROWS, bool DOWN> DEV void left_pieces(u32 (&to)[4], Staged<ROWS, DOWN> x, int m, int k) {
  load_pieces(to, x, (m * WARPS + warp()) * 16 + lane() / 8 % 2 * 8, k * 16 + lane() / 16 * 8);
}
template <int M, int K> DEV void left_pieces(u32 (&to)[4], const Held<M, K>& x, int m, int k) { EACH(i, 4) to[i] = x.pieces[m][k][i]; }

#define MULTIPLY_ADD(E)                                                                                                                  \
  DEV void multiply_add(E, float* upper, float* lower, const u32 (&x)[4], const u32* y) {                                                \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." #E "." #E ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"        \
        : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1]) : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1])); \
  }
MULTIPLY_ADD(bf16)
MULTIPLY_ADD(f16)

template <class E, int DEPTH, int R, int C, class A, class B> DEV void warp_product(float (&sums)[R][C], const A& x, B y) {
  EACH(k, DEPTH / 16) {
    u32 left[R / 2][4], right[4];
    EACH(m, R / 2) left_pieces(left[m], x, m, k);
    EACH(n, C / 4) {
      load_pieces(right, y, n * 16 + lane() / 16 * 8, k * 16 + lane() / 8 % 2 * 8);
      EACH(m, R / 2) EACH(i, 2) multiply_add(E(), &sums[2 * m][4 * n + 2 * i], &sums[2 * m + 1][4 * n + 2 * i], left[m], right + 2 * i);
    }
  }
}
