// Stores that bypass the cache, also called non-temporal or streaming stores.
//
// An ordinary store first reads its cache line from memory, which is wasted on a line that is
// wholly overwritten, and then evicted before anything reads it.
#pragma once

#include <algorithm>
#include <limits>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "axes.h"
#include "bytes.h"
#include "settings.h"
#include "tally.h"

namespace stridewise {

// Uncached stores move this many bytes, to an address that is a multiple of it.
constexpr Size uncached_unit = 16;

// The cache lines at the two ends of a run are shared with other runs, and gain nothing. Shorter
// runs than this have too few others.
constexpr Size shortest_uncached_run = 8 * cache_line;

// Whether a result is too large to be found in the cache afterwards, beside what it was made from:
// a source, of which no more is read than is written, and perhaps other bytes.
inline bool bypass_pays([[maybe_unused]] Size result_bytes, [[maybe_unused]] Size source_bytes,
                        [[maybe_unused]] Size other_bytes = 0) {
#ifdef __SSE2__
  return result_bytes + std::min(source_bytes, result_bytes) + other_bytes >=
         2 * settings.shared_cache;
#else
  return false;  // Arm cores notice by themselves when whole lines are overwritten
#endif
}

// Copies whole units. A cache line that is only partly stored this way is very slow to write.
inline void store_units_uncached(char* to, const char* from, Size bytes) {
#ifdef __SSE2__
#pragma GCC unroll 4
  for (Size at = 0; at < bytes; at += uncached_unit) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), load<__m128i>(from + at));
  }
#else
  std::memcpy(to, from, bytes);
#endif
}

// Copies any bytes, and bypasses the cache for the whole cache lines among them.
inline void store_uncached(char* to, const char* from, Size bytes) {
  Size head = std::min<Size>(bytes, -reinterpret_cast<std::uintptr_t>(to) % cache_line);
  Size body = (bytes - head) / cache_line * cache_line, tail = bytes - head - body;
  if (head) std::memcpy(to, from, head);
  store_units_uncached(to + head, from + head, body);
  if (tail) std::memcpy(to + head + body, from + head + body, tail);
}

// Uncached stores are not ordered with others, so each piece of work that makes any holds one of
// these. They are then complete before another thread is told that the piece is.
class UncachedFence {
 public:
  explicit UncachedFence(bool uncached) : uncached_(uncached) {}
  ~UncachedFence() {
    if (!uncached_) return;
    note(Event::uncached);
#ifdef __SSE2__
    _mm_sfence();
#endif
  }

 private:
  bool uncached_;
};

// A mover for elements that follow one another in the target, and are whole, aligned units.
struct MoveUncached {
  static constexpr Size widest = std::numeric_limits<Size>::max();
  Size width;
  void operator()(char* to, const char* from) const { store_units_uncached(to, from, width); }
};

// Whether every element of a target (operand 0) is made of whole, aligned units.
inline bool is_aligned(const char* target, const Axes& axes, Size width) {
  std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(target) | width;
  for (const Axis& axis : axes) bits |= axis.step[0];
  return bits % uncached_unit == 0;
}

// Whether MoveUncached can, and should, write such a target in runs along one of its axes.
inline bool moves_uncached(const char* target, const Axes& axes, const Axis& along, Size width,
                           Size source_bytes) {
  Size run_bytes = along.step[0] == width ? along.size * width : width;
  return width >= cache_line && run_bytes >= shortest_uncached_run &&
         bypass_pays(axes.count() * width, source_bytes) && is_aligned(target, axes, width);
}

}  // namespace stridewise
