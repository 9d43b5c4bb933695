// The instructions of compute capability 8.0 that feed and run the tensor cores, for a half type.
//
// A warp holds a matrix in pieces of 8 × 8, of which lane i has row i / 4, columns i % 4 · 2 and the next.

constexpr bool IS_BFLOAT16 = BFLOAT16;

extern __shared__ __align__(16) Element shared_elements[];

__device__ inline unsigned shared_address(const void* p) { return __cvta_generic_to_shared(p); }

// start_copy begins to copy 16 bytes to shared memory, or to zero them if they are not present.
__device__ inline void start_copy(Element* to, const Element* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(present ? 16 : 0) : "memory");
}
__device__ inline void start_copy(float* to, const float* from, bool present) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)), "l"(from), "r"(present ? 4 : 0) : "memory");
}

// finish_copies waits for those that this thread began.
__device__ inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// load_pieces reads four pieces from shared memory. Lane i gives the address of row i % 8 of piece i / 8.
__device__ inline void load_pieces(unsigned (&to)[4], const Element* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
}
__device__ inline void load_transposed_pieces(unsigned (&to)[4], const Element* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
}

#if BFLOAT16
#define HALF "bf16"
#else
#define HALF "f16"
#endif

// multiply_add adds x·yᵀ to sums, which is 16 × 8. The pieces of x, which is 16 × 16, go down and then across. y is 8 × 16.
__device__ inline void multiply_add(float (&sums)[4], const unsigned (&x)[4], unsigned y_left, unsigned y_right) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y_left), "r"(y_right));
}

// narrow_pair rounds two neighbours of a piece.
__device__ inline unsigned narrow_pair(float left, float right) {
  unsigned pair;
  asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(right), "f"(left));
  return pair;
}

// quick_exp2 is within 2 units of the last place, and gives 0 for a subnormal.
__device__ inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
