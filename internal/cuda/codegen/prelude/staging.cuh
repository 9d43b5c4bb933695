// A factor of a half type waits in shared memory as panels of 64 columns. Each row of a panel has eight chunks of
// 16 bytes, in an order that depends on the row, so that a piece of 8 × 8 is spread over all the banks.
template <int ROWS> DEV int staged_offset(int r, int c) { return (c / 64 * ROWS + r) * 128 + ((c / 8 ^ r) & 7) * 16 + c % 8 * 2; }

DEV u32 shared_address(int offset) { return u32(__cvta_generic_to_shared(shared_bytes)) + offset; }

// Staged is such a factor at an offset in shared memory. It is summed along its rows, or with DOWN down its columns.
template <int ROWS, bool DOWN> struct Staged { int offset; };

// Held is a left factor in registers: for each strip and each 16 columns, four pieces that go down and then across.
template <int STRIP_COUNT, int STEPS> struct Held { u32 pieces[STRIP_COUNT][STEPS][4]; };

template <class E, int R, int C> DEV Held<R / 2, C / 4> hold(const float (&x)[R][C]) {
  Held<R / 2, C / 4> held;
  EACH(m, R / 2) EACH(k, C / 4) EACH(i, 4) {
    const float* two = &x[2 * m + i % 2][4 * k + i / 2 * 2];
    held.pieces[m][k][i] = pair(E(), two[0], two[1]);
  }
  return held;
}

template <class E, int ROWS, int R, int C> DEV void stage(int offset, const float (&x)[R][C]) {
  EACH(a, R) EACH(b, C / 2) {
    if (row(a) < ROWS) *(u32*)(shared_bytes + offset + staged_offset<ROWS>(row(a), column(2 * b))) = pair(E(), x[a][2 * b], x[a][2 * b + 1]);
  }
}

// unstage returns a thread's element [a][b] of a tile at an offset. It reads a pair, which the compiler shares with the neighbour.
template <class E, int ROWS> DEV float unstage(int offset, int a, int b) {
  const u32 two = row(a) < ROWS ? *(const u32*)(shared_bytes + offset + staged_offset<ROWS>(row(a), column(b / 2 * 2))) : 0;
  return widen(E(u16(two >> b % 2 * 16)));
}

// Source is where a thread's first chunk of a tile lies, and the bytes from one row to the next.
struct Source { u64 chunk; idx pitch; };

// The compiler must not see into the address, or it would compute all of it again for each tile.
template <class E> DEV Source source_of(const E* tile, idx stride) {
  u64 chunk = u64(tile + u64(thread_number() / 8) * stride + thread_number() % 8 * 8);
  asm("" : "+l"(chunk));
  return {chunk, idx(stride * sizeof(E))};
}

// start_copy begins to copy the tile that lies so many rows down and columns across from a source, and whose rows
// are whole chunks. It fills with zeros all but so many columns of the rows from first up to end.
template <int ROWS, int COLUMNS> DEV void start_copy(int offset, Source source, idx down, idx across, int first, int end, int columns) {
  constexpr int ROWS_AT_ONCE = THREADS / 8;
  static_assert(ROWS_AT_ONCE % 8 == 0, "all the rows of a thread must have one order of chunks");
  const int r = thread_number() / 8, c = thread_number() % 8 * 8;
  const u32 to = shared_address(staged_offset<ROWS>(r, c)) + offset;
  const u64 top = stepped(source.chunk + u64(across) * 2, down, source.pitch);
  EACH(i, (ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE) {
    const int below = i * ROWS_AT_ONCE;
    if (ROWS % ROWS_AT_ONCE != 0 && r + below >= ROWS) break;
    const u64 from = i == 0 ? top : stepped(top, idx(below), source.pitch);
    EACH(panel, COLUMNS / 64) {
      const bool present = below >= first - r && below < end - r && c + panel * 64 < columns;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to + (panel * ROWS + below) * 128), "l"(from + panel * 128),
                   "r"(present ? 16 : 0) : "memory");
    }
  }
}

// start_line is start_copy for so many floats of a line, from its element start on.
template <int LANES> DEV void start_line(int offset, const float* from, idx start, idx stride, int count) {
  EACH(i, (LANES + THREADS - 1) / THREADS) {
    const int c = thread_number() + i * THREADS;
    if (c >= LANES) break;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(offset + c * 4)), "l"(from + (start + c) * stride),
                 "r"(c < count ? 4 : 0) : "memory");
  }
}

DEV void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// finish_copies waits for all of this thread's groups of copies but the latest few.
template <int BUT> DEV void finish_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(BUT) : "memory"); }
