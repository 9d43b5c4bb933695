// Folding moves a block of a kernel's taps into the channels: (row, column, channel), and then zeros.
// No operand has 2³¹ elements.

struct FoldArgs {
  Element *plain, *folded;
  int64 count, channels, size[2];  // of the plain images or kernels
  int64 folded_channels, folded_size[2];
  int64 block[2], step[2], padding[2];  // folded position i starts at plain position i·step - padding
  int64 unfold;
};

// fold_images gives each thread 16 bytes of the folded channels, at every few positions of a row.
extern "C" __global__ void fold_images(const FoldArgs a) {
  const int EACH = 16 / sizeof(Element);
  const int channels = a.channels, height = a.size[0], width = a.size[1], columns = a.block[1], step = a.step[1];
  for (int line = blockIdx.x; line < a.count * a.folded_size[0]; line += gridDim.x) {
    const int image = line / (int)a.folded_size[0], top = (line - image * a.folded_size[0]) * a.step[0] - a.padding[0];
    for (int first = threadIdx.x * EACH; first < a.folded_channels; first += blockDim.x * EACH) {
      int starts[EACH], lefts[EACH];  // a start of -1 reads nothing
      for (int e = 0; e < EACH; e++) {
        const int tap = (first + e) / channels, down = tap / columns, row = top + down;
        starts[e] = down < a.block[0] && row >= 0 && row < height ? (image * height + row) * width * channels + first + e - tap * channels : -1;
        lefts[e] = tap - down * columns - a.padding[1];
      }
      for (int j = threadIdx.y; j < a.folded_size[1]; j += blockDim.y) {
        struct alignas(16) { Element at[EACH]; } piece = {};
        for (int e = 0; e < EACH; e++) {
          const int column = lefts[e] + j * step;
          if (starts[e] >= 0 && column >= 0 && column < width) piece.at[e] = a.plain[starts[e] + column * channels];
        }
        *(decltype(piece)*)(a.folded + (line * a.folded_size[1] + j) * a.folded_channels + first) = piece;
      }
    }
  }
}

// fold_weight copies a row-major weight to a folded one with its channels last, or back.
extern "C" __global__ void fold_weight(const FoldArgs a) {
  const unsigned width = a.folded_channels, across = a.folded_size[1], down = a.folded_size[0], channels = a.channels, columns = a.block[1];
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < a.count * down * across * width; i += gridDim.x * blockDim.x) {
    const unsigned position = i / width, line = position / across, kernel = line / down;
    const unsigned tap = (i - position * width) / channels, channel = i - position * width - tap * channels;
    const unsigned row = (line - kernel * down) * a.block[0] + tap / columns, column = (position - line * across) * columns + tap % columns;
    const bool real = tap / columns < a.block[0] && row < a.size[0] && column < a.size[1];
    Element* plain = a.plain + ((kernel * channels + channel) * (unsigned)a.size[0] + row) * (unsigned)a.size[1] + column;
    if (!a.unfold) a.folded[i] = real ? *plain : Element();
    else if (real) *plain = a.folded[i];
  }
}
