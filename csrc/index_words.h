// Checking a packed index a vector at a time, with no branch.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "index.h"

namespace stridewise {

using Words = Vector<std::uint64_t>;
constexpr Size word_lanes = vector_bytes / size_of<Size>;

template <class Index>
inline Words load_as_words(const char* from) {
  using Narrow = Vector<Index, word_lanes * size_of<Index>>;
  auto words = __builtin_convertvector(load<Narrow>(from), Words);
#ifdef __AVX2__
  // GCC would convert the two halves apart.
  if constexpr (size_of<Index> == 4)
    words = decltype(words)(_mm256_cvtepi32_epi64(load<__m128i>(from)));
  asm("" : "+x"(words));  // as in checked(): the values must not be loaded again after their check
#elif defined(__x86_64__)
  asm("" : "+x"(words));
#elif defined(__aarch64__)
  asm("" : "+w"(words));
#else
  asm("" : "+m"(words));
#endif
  return words;
}

template <bool Ignores>
class RunningCheck {
 public:
  explicit RunningCheck(const Indices& indices)
      : last_(indices.limit - 1), ignored_(indices.ignored.value_or(0)) {}

  // Returns a mask of the values that are ignored.
  [[gnu::always_inline]] Words add(Words values) {
    Words skipped = Ignores ? Words(values == ignored_) : Words{};
    bad_ |= (values | (last_ - values)) & ~skipped;  // sets the sign bit
    return skipped;
  }
  [[gnu::always_inline]] void throw_if_bad() const {
    std::uint64_t any = 0;
    for (Size k = 0; k < word_lanes; ++k) any |= bad_[k];
    if (any >> 63) throw_bad_index();
  }

 private:
  std::uint64_t last_, ignored_;
  Words bad_{};
};

}  // namespace stridewise
