// Copying one element of any width. A call to memcpy costs more than a short element does, so each
// range of widths has a mover that compiles to a few loads and stores.
#pragma once

#include <limits>
#include <type_traits>

#include "bytes.h"

namespace stridewise {

template <Size Width>
struct MoveExactly {
  static constexpr Size width = Width, widest = Width;
  void operator()(char* to, const char* from) const { std::memcpy(to, from, Width); }
};

// Widths from Half to 2 * Half, as two moves that overlap in the middle.
template <Size Half>
struct MoveHalves {
  static constexpr Size widest = 2 * Half;
  Size width;
  void operator()(char* to, const char* from) const {
    std::memcpy(to, from, Half);
    std::memcpy(to + width - Half, from + width - Half, Half);
  }
};

struct MoveLong {
  static constexpr Size widest = std::numeric_limits<Size>::max();
  Size width;
  void operator()(char* to, const char* from) const {
    using Bytes = Vector<char>;
    auto move_line = [&](Size at) {
      for (Size part = at; part < at + cache_line; part += vector_bytes) {
        store(to + part, load<Bytes>(from + part));
      }
    };
    Size last = width - cache_line;
    for (Size at = 0; at < last; at += cache_line) move_line(at);
    move_line(last);
  }
};

// Lets a loop that is compiled for each mover be called through a pointer, with only the width.
template <class Move>
Move mover([[maybe_unused]] Size width) {
  if constexpr (std::is_empty_v<Move>) {
    return {};
  } else {
    return {width};
  }
}

// The width of a mover of single machine words, or 0.
template <class Move>
constexpr Size word_width = 0;
template <Size Width>
constexpr Size word_width<MoveExactly<Width>> = Width <= 8 ? Width : 0;

// Copies `length` short elements that lie at even steps.
template <class Move>
inline void move_run(char* __restrict to, Size to_step, const char* __restrict from, Size from_step,
                     Size length, Move move) {
  if constexpr (constexpr Size word = word_width<Move>; word != 0) {
    // Every other element, such as the real parts of complex numbers, vectorises.
    if (to_step == word && from_step == 2 * word) {
      for (Size k = 0; k < length; ++k) move(to + k * word, from + 2 * k * word);
      return;
    }
  }
#pragma GCC unroll 4
  for (Size k = 0; k < length; ++k) move(to + k * to_step, from + k * from_step);
}

template <class Body>
void with_mover(Size width, Body&& body) {
  if (width == 1) return body(MoveExactly<1>{});
  if (width == 2) return body(MoveExactly<2>{});
  if (width == 4) return body(MoveExactly<4>{});
  if (width == 8) return body(MoveExactly<8>{});
  if (width == 12) return body(MoveExactly<12>{});  // a point or a colour
  if (width == 16) return body(MoveExactly<16>{});
  if (width < 4) return body(MoveHalves<2>{width});
  if (width < 8) return body(MoveHalves<4>{width});
  if (width < 16) return body(MoveHalves<8>{width});
  if (width <= 32) return body(MoveHalves<16>{width});
  if (width <= 64) return body(MoveHalves<32>{width});
  body(MoveLong{width});
}

struct MoveNothing {
  static constexpr Size width = 0;
  void operator()(char*, const char*) const {}
};

// The same for the width of a number, or 0, which compiles to fewer loops.
template <class Body>
void with_word_mover(Size width, Body&& body) {
  if (width == 0) return body(MoveNothing{});
  if (width == 1) return body(MoveExactly<1>{});
  if (width == 2) return body(MoveExactly<2>{});
  if (width == 4) return body(MoveExactly<4>{});
  if (width == 8) return body(MoveExactly<8>{});
  require(width == 16, "no word has this width");
  body(MoveExactly<16>{});
}

}  // namespace stridewise
