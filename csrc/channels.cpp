// Copies between interleaved channels (RGBRGB...) and planes (RR..., GG..., BB...). Up to eight
// channels are too few for a tile of the general transpose.
#include "channels.h"

#include "shuffles.h"

namespace stridewise {
namespace {

enum Operand { to, from };

constexpr int most_channels = 8;

// Shorter planes do not repay a call.
constexpr Size least_pixels = 32;

using Shuffle = void (*)(char* out, const char* in, Size plane, Size pixels, Size channels);

// For 2 to 4 channels, the compiler turns these two loops into byte shuffles.
template <Size Width, int Channels>
void interleave(char* __restrict out, const char* __restrict in, Size plane, Size pixels, Size) {
  for (Size k = 0; k < pixels; ++k) {
    for (int c = 0; c < Channels; ++c) {
      store(out + (k * Channels + c) * Width, load<Word<Width>>(in + c * plane + k * Width));
    }
  }
}

template <Size Width, int Channels>
void deinterleave(char* __restrict out, const char* __restrict in, Size plane, Size pixels, Size) {
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (Size k = 0; k < pixels; ++k) {
    for (int c = 0; c < Channels; ++c) {
      store(out + c * plane + k * Width, load<Word<Width>>(in + (k * Channels + c) * Width));
    }
  }
}

// 5 to 8 channels are transposed as 8. Each pixel then spills into the next, which is written after
// it. The last pixel has no next, so the last few are moved one element at a time.
template <Size Width>
void interleave_as_eight(char* out, const char* in, Size plane, Size pixels, Size channels) {
  using V = Vector<Word<Width>, 16>;
  constexpr Size lanes = 16 / Width, padded = most_channels * Width;
  Size k = 0;
  for (; k + lanes < pixels; k += lanes) {
    V block[most_channels];
#pragma GCC unroll 8
    for (Size c = 0; c < most_channels; ++c) {
      block[c] = load<V>(in + std::min(c, channels - 1) * plane + k * Width);
    }
    transpose_registers<most_channels>(block);
#pragma GCC unroll 16
    for (Size p = 0; p < lanes; ++p) {
      std::memcpy(out + (k + p) * channels * Width, reinterpret_cast<char*>(block) + p * padded,
                  padded);
    }
  }
  for (; k < pixels; ++k) {
    for (Size c = 0; c < channels; ++c) {
      std::memcpy(out + (k * channels + c) * Width, in + c * plane + k * Width, Width);
    }
  }
}

template <Size Width>
void deinterleave_as_eight(char* out, const char* in, Size plane, Size pixels, Size channels) {
  using V = Vector<Word<Width>, 16>;
  constexpr Size lanes = 16 / Width;
  Size k = 0;
  for (; k + lanes < pixels; k += lanes) {
    auto pixel = [&](Size p) { return in + (k + p) * channels * Width; };
    V block[most_channels];
#pragma GCC unroll 8
    for (Size v = 0; v < most_channels; ++v) {
      if constexpr (Width == 1) {  // two pixels a vector
        block[v] =
            V(Vector<Word<8>, 16>{load<Word<8>>(pixel(2 * v)), load<Word<8>>(pixel(2 * v + 1))});
      } else {  // Width / 2 vectors a pixel
        block[v] = load<V>(pixel(v / (Width / 2)) + v % (Width / 2) * sizeof(V));
      }
    }
    transpose_registers<lanes>(block);
#pragma GCC unroll 8
    for (Size c = 0; c < most_channels; ++c) {
      if (c < channels) store(out + c * plane + k * Width, block[c]);
    }
  }
  for (; k < pixels; ++k) {
    for (Size c = 0; c < channels; ++c) {
      std::memcpy(out + c * plane + k * Width, in + (k * channels + c) * Width, Width);
    }
  }
}

template <Size Width>
Shuffle shuffle_of(Operand interleaved, Size channels) {
  constexpr Shuffle shuffles[2][4] = {{interleave<Width, 2>, interleave<Width, 3>,
                                       interleave<Width, 4>, interleave_as_eight<Width>},
                                      {deinterleave<Width, 2>, deinterleave<Width, 3>,
                                       deinterleave<Width, 4>, deinterleave_as_eight<Width>}};
  return shuffles[interleaved][std::min<Size>(channels - 2, 3)];
}

Shuffle shuffle_for(Size width, Operand interleaved, Size channels) {
  if (width == 1) return shuffle_of<1>(interleaved, channels);
  if (width == 2) return shuffle_of<2>(interleaved, channels);
  if (width == 4) return shuffle_of<4>(interleaved, channels);
  return width == 8 ? shuffle_of<8>(interleaved, channels) : nullptr;
}

// Removes and returns the axis that is packed in an operand. If there is none, it has size 1.
Axis take_packed(Axes& axes, Operand operand, Size width) {
  auto packed = [&](const Axis& axis) { return axis.step[operand] == width; };
  return axes.take(int(std::find_if(axes.begin(), axes.end(), packed) - axes.begin()));
}

bool try_side(char* target, const char* source, Axes axes, Size width, Operand interleaved) {
  const Operand planar = interleaved == to ? from : to;
  const Axis channel = take_packed(axes, interleaved, width),
             pixel = take_packed(axes, planar, width);
  const Size channels = channel.size, plane = channel.step[planar], pixel_bytes = channels * width;
  if (channels < 2 || channels > most_channels || pixel.size < least_pixels ||
      pixel.step[interleaved] != pixel_bytes) {
    return false;
  }
  const Shuffle shuffle = shuffle_for(width, interleaved, channels);
  if (!shuffle) return false;

  note(Event::channels);
  axes.insert(0, pixel);
  Runs(axes, width).for_each(axes.count() * pixel_bytes, [&](const Size* offset, Size length) {
    shuffle(target + offset[to], source + offset[from], plane, length, channels);
  });
  return true;
}

}  // namespace

bool try_channels(char* target, const char* source, const Axes& axes, Size width) {
  return axes.size() >= 2 &&
         (try_side(target, source, axes, width, to) || try_side(target, source, axes, width, from));
}

}  // namespace stridewise
