// A large product with an epilogue, on compute capability 9.0. A block lasts for many tiles of the result, and its warps have three jobs.
// One has the factors copied into a ring of stages. Two groups multiply those, and round their sums into shared memory.
// The others run the epilogue on that tile, while the next is being multiplied.
// The two blocks of a cluster take tiles with the same columns, and each copies half of the right factor for both.

extern __shared__ __align__(1024) u8 shared_bytes[];

constexpr int HALF_BYTES = HALF * STEP * 2, STAGE_BYTES = ROWS * STEP * 2 + 2 * HALF_BYTES;
constexpr int RESULT = STAGES * STAGE_BYTES, RESULT_PITCH = 4 * HALF, BARRIERS = RESULT + ROWS * RESULT_PITCH;
constexpr int MULTIPLIERS = 8, FINISHERS = THREADS / 32 - MULTIPLIERS - 1; // in warps
constexpr bool MANY_FINISHERS = THREADS > 384; // so the finishers give registers to the multipliers

struct alignas(128) TensorMap { u64 words[16]; };

struct Product {
  TensorMap left, right;
  Element* result;
  const Element* bias;
  alignas(8) u32 rows;
  alignas(8) u32 columns;
  alignas(8) u32 pitch;  // of the result
  alignas(8) u32 points; // of the epilogue, in each row
  alignas(8) u32 steps;  // along the sum
  alignas(8) u32 down;   // pairs of tiles
  alignas(8) u32 across; // tiles
  alignas(8) u32 band;   // the pairs that go across together, so that their left factor stays in the cache
};

DEV u32 shared_address(int offset) { return u32(__cvta_generic_to_shared(shared_bytes)) + offset; }

struct Barrier {
  u32 address;
  DEV void expect(int arrivals) const { asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory"); }
  DEV void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }
  DEV void arrive_in(u32 block) const {
    asm volatile("{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::"r"(address), "r"(block) : "memory");
  }
  DEV void arrive_before(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  // The phase before the first counts as complete, and has parity 1.
  DEV void await(u32 parity) const {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(address), "r"(parity) : "memory");
  }
  // sleep is await for a long wait, in which polling would take power from the products.
  DEV void sleep(u32 parity) const {
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1, 1000000; @!p bra again; }" ::"r"(address), "r"(parity) : "memory");
  }
};

DEV Barrier barrier_at(int number) { return {shared_address(BARRIERS + 8 * number)}; }
DEV Barrier rounded() { return barrier_at(2 * STAGES); }
DEV Barrier finished() { return barrier_at(2 * STAGES + 1); }

struct Stage {
  u32 index = 0, parity = 0;
  DEV u32 address() const { return shared_address(index * STAGE_BYTES); }
  DEV Barrier filled() const { return barrier_at(index); }
  DEV Barrier emptied() const { return barrier_at(STAGES + index); }
  DEV void advance() {
    if (++index == STAGES) index = 0, parity ^= 1;
  }
};

// Place is a tile of the result. Its two halves are neighbours, or if APART they lie in the two halves of the result.
struct Place {
  u32 row, across;
  DEV u32 column(const Product& m, u32 within) const {
    return APART ? across * HALF + within / HALF * m.points + within % HALF : across * 2 * HALF + within;
  }
};

// place_of returns the block's tile of pair i. The last rows go first, so that the first are in the cache for the next product.
DEV Place place_of(const Product& m, u32 i) {
  const u32 top = i / (m.band * m.across) * m.band, within = i - top * m.across, height = min(m.band, m.down - top);
  return {((m.down - 1 - top - within % height) * 2 + blockIdx.x % 2) * ROWS, within / height};
}

template <class F> DEV void each_tile(const Product& m, F visit) {
  for (u32 i = blockIdx.x / 2; i < m.down * m.across; i += gridDim.x / 2) visit(place_of(m, i));
}

DEV void prefetch_box(const TensorMap& from, u32 x, u32 y) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&from), "r"(x), "r"(y));
}

DEV void copy_box(u32 to, const TensorMap& from, u32 x, u32 y, Barrier done) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(to), "l"(&from), "r"(x), "r"(y), "r"(done.address) : "memory");
}

DEV void copy_box_for_both(u32 to, const TensorMap& from, u32 x, u32 y, Barrier done) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
               ::"r"(to), "l"(&from), "r"(x), "r"(y), "r"(done.address), "h"(u16(3)) : "memory");
}

// Lookahead brings factors that stream from memory into the cache, some steps before they are copied. The stages alone do not
// cover the wait behind the stores of many finishers. Each box is asked for by one of the blocks that share it.
struct Lookahead {
  static constexpr u32 STEPS = 8, SHARERS = 8;
  u32 tile, step;
  Place place;

  DEV void advance(const Product& m) {
    if (step >= m.steps) step -= m.steps, tile += gridDim.x / 2, place = place_of(m, min(tile, m.down * m.across - 1));
    if (tile < m.down * m.across) {
      const u32 column = place.column(m, blockIdx.x % 2 * HALF);
      if ((step ^ place.across) % SHARERS == 0) prefetch_box(m.left, step * STEP, place.row);
      if ((step ^ place.row / (2 * ROWS)) % SHARERS == 0) {
        if constexpr (RIGHT_DOWN) {
          EACH(panel, HALF / 64) prefetch_box(m.right, column + panel * 64, step * STEP);
        } else {
          prefetch_box(m.right, step * STEP, column);
        }
      }
    }
    step++;
  }
};

DEV void copy_factors(const Product& m) {
  const u32 half = blockIdx.x % 2;
  Stage stage;
  Lookahead lookahead{blockIdx.x / 2, min(Lookahead::STEPS, m.steps), place_of(m, blockIdx.x / 2)};
  each_tile(m, [&](Place place) {
    const u32 column = place.column(m, half * HALF);
    for (u32 k = 0; k < m.steps * STEP; k += STEP, stage.advance()) {
      const u32 right = stage.address() + ROWS * STEP * 2 + half * HALF_BYTES;
      stage.emptied().await(stage.parity ^ 1);
      stage.filled().arrive_before(STAGE_BYTES);
      copy_box(stage.address(), m.left, k, place.row, stage.filled());
      if constexpr (RIGHT_DOWN) {
        EACH(panel, HALF / 64) copy_box_for_both(right + panel * STEP * 128, m.right, column + panel * 64, k, stage.filled());
      } else {
        copy_box_for_both(right, m.right, k, column, stage.filled());
      }
      if (MANY_FINISHERS && m.band > 1) lookahead.advance(m);
    }
  });
  // The block must outlast the other's arrivals.
  for (int i = 0; i < STAGES; i++, stage.advance()) stage.emptied().await(stage.parity ^ 1);
}

// factor_at returns the descriptor of rows of 128 bytes with their chunks swizzled, in panels that are so many bytes apart.
DEV u64 factor_at(u32 address, int panels) { return u64(1024 >> 4 | 1u << 30) << 32 | (address >> 4 & 0x3fff | panels >> 4 << 16); }

// result_offset is where eight elements of the tile wait. The order of a row's chunks spreads those of a column over the banks.
DEV int result_offset(u32 row, u32 chunk) { return RESULT + row * RESULT_PITCH + (chunk ^ row % 8) * 16; }

DEV void multiply_tiles(const Product& m, u32 warp, u32 lane) {
  Stage stage;
  u32 parity = 0;
  const auto give_back = [&](Stage used) {
    if (lane < 2) used.emptied().arrive_in(lane);
  };
  each_tile(m, [&](Place place) {
    float sums[2][HALF / 2];
    Stage last;
    for (u32 step = 0; step < m.steps; step++, last = stage, stage.advance()) {
      const u64 left = factor_at(stage.address() + warp / 4 * 64 * 128, 16);
      const u64 right = factor_at(stage.address() + ROWS * STEP * 2, RIGHT_DOWN ? STEP * 128 : 16);
      stage.filled().await(stage.parity);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      EACH(k, STEP / 16) EACH(n, 2 * HALF / Wgmma::N) {
        const u64 from = right + n * (HALF_BYTES >> 4) + k * (RIGHT_DOWN ? 128 : 2);
        Wgmma::staged<0, RIGHT_DOWN>(&sums[0][n * HALF / 4], &sums[1][n * HALF / 4], left + 2 * k, from, step > 0 || k > 0);
      }
      asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (step > 0) give_back(last);
    }
    finished().await(parity ^ 1);
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    EACH(a, 2) EACH(b, HALF / 2) asm volatile("" : "+f"(sums[a][b])::"memory");
    give_back(last);
    EACH(b, HALF / 8) {
      u32 pieces[4];
      EACH(i, 4) {
        const u32 column = place.column(m, 16 * b + i / 2 * 8) + lane % 4 * 2;
        float x = sums[i % 2][4 * b + i / 2 * 2], y = sums[i % 2][4 * b + i / 2 * 2 + 1];
        if constexpr (BIASED) {
          const u32 two = __ldg((const u32*)(m.bias + min(column, m.columns - 2)));
          x += widen(Element(u16(two))), y += widen(Element(u16(two >> 16)));
        }
        pieces[i] = pair(Element(), x, y);
      }
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                   ::"r"(shared_address(result_offset(warp * 16 + lane % 16, 2 * b + lane / 16))),
                   "r"(pieces[0]), "r"(pieces[1]), "r"(pieces[2]), "r"(pieces[3]) : "memory");
    }
    __syncwarp();
    if (lane == 0) rounded().arrive();
    parity ^= 1;
  });
}

// The epilogue has a point for each element of the result, or for two PARTS that lie RUN columns apart in the tile.
constexpr int POINTS = 2 * HALF / PARTS, ROW_THREADS = POINTS / (8 * VECTORS), SHARES = ROWS * ROW_THREADS / 32;

// Share is a thread's part of one row of a tile: some VECTORS of eight points.
struct Share {
  static constexpr int SPACE = 8 * ROW_THREADS; // from one to the next
  u32 row, point; // in the result
  u32 tile_row, tile_point;

  // lanes counts the points from its first to the end of the row.
  DEV u32 lanes(const Product& m) const { return row < m.rows && point < m.points ? m.points - point : 0; }

  DEV u32 tile_column(int part, int u) const {
    const u32 at = tile_point + u * SPACE;
    return at / RUN * PARTS * RUN + part * RUN + at % RUN;
  }

  DEV Vector<Element, 8> vector(int part, int u) const {
    Vector<Element, 8> x;
    x.read((const Element*)(shared_bytes + result_offset(tile_row, tile_column(part, u) / 8)));
    return x;
  }

  template <class C> DEV Loaded<Element, C> load(int part) const {
    Loaded<Element, C> x;
    EACH(u, VECTORS) x.vectors[u] = vector(part, u);
    return x;
  }
};

// keep stores what the epilogue does not overwrite of the result.
DEV void keep(const Product& m, Place place, Share share) {
  EACH(u, VECTORS) EACH(part, PARTS) {
    const u32 column = place.column(m, share.tile_column(part, u));
    const bool reached = share.point + u * Share::SPACE < m.points;
    if (reached ? !(OVERWRITTEN >> part & 1) : !APART && column < m.columns) share.vector(part, u).write(m.result + (share.row * m.pitch + column));
  }
}

// The warps take the shares of one tile after another in turn. Each loads the operands of its next share before it computes this one.
template <class Fetch, class Epilogue> DEV void finish_tiles(const Product& m, u32 number, u32 lane, Fetch fetch, Epilogue epilogue) {
  const auto share_of = [&](Place place, u32 number) {
    const u32 thread = number * 32 + lane, row = thread / ROW_THREADS, point = thread % ROW_THREADS * 8;
    return Share{place.row + row, place.across * POINTS + point, row, point};
  };
  u32 tile = blockIdx.x / 2, parity = 0;
  Place place = place_of(m, tile);
  auto coming = fetch(share_of(place, number));
  rounded().sleep(parity);
  for (;;) {
    const Place here = place;
    const Share share = share_of(place, number);
    const auto fetched = coming;
    const bool last = (number += FINISHERS) >= SHARES;
    if (last) {
      number -= SHARES, tile += gridDim.x / 2;
      place = tile < m.down * m.across ? place_of(m, tile) : Place{m.rows, 0};
    }
    coming = fetch(share_of(place, number));
    if (GROUP > 1 || share.lanes(m) > 0) epilogue(share, fetched); // a whole warp meets in a fold
    if (share.row < m.rows) keep(m, here, share);
    if (last) {
      __syncwarp();
      if (lane == 0) finished().arrive();
      if (tile >= m.down * m.across) return;
      rounded().sleep(parity ^= 1);
    }
  }
}

// multiply is all of the kernel. It calls epilogue with each share, and with what fetch returned for that.
template <class Fetch, class Epilogue> DEV void multiply(const Product& m, Fetch fetch, Epilogue epilogue) {
  const u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  if (threadIdx.x == 0) {
    for (Stage stage; stage.parity == 0; stage.advance()) stage.filled().expect(1), stage.emptied().expect(2 * MULTIPLIERS);
    rounded().expect(MULTIPLIERS), finished().expect(FINISHERS);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;\ngriddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
  if (warp < MULTIPLIERS) {
    if constexpr (MANY_FINISHERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 160;");
    multiply_tiles(m, warp, lane);
  } else {
    if constexpr (MANY_FINISHERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 96;");
    if (warp > MULTIPLIERS) {
      finish_tiles(m, warp - MULTIPLIERS - 1, lane, fetch, epilogue);
    } else if (lane == 0) {
      copy_factors(m);
    }
  }
}
